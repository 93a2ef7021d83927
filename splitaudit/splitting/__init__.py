"""Strategies that divide a log into train and holdouts."""
