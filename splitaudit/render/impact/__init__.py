"""What `impact` found, for people."""
