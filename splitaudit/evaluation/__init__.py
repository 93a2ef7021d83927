"""Probe models, their metrics, and the studies that are made with them."""
