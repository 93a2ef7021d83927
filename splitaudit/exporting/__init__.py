"""Writes a split's subsets for training, and recognises them when they come back."""
