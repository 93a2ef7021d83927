"""`evaluate`: scores users' own predictions on an audited split."""
