"""Engines for logs that outgrow memory: from scratch disk, and on Spark."""
