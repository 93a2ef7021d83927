"""What `sampling` found, as a page, as JSON and for a terminal."""
