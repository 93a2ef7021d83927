"""`compare`: several splits side by side, and which to prefer."""
