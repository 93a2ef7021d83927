"""An adapter for each format, from a file or frame to a table of raw cells."""
