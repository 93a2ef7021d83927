"""Which file of a folder is which subset of a split."""
