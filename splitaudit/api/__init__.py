"""The Python functions that are not studies."""
