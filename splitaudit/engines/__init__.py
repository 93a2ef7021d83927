"""Engines load a source into shards: in memory, on scratch disk, or on Spark."""
