"""The steps that prepare a log for splitting."""
