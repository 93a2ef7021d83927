"""Audit how a recommender's log is filtered and split."""
