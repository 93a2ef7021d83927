"""The checks, a family to a file. Checks measure; limits judge."""
