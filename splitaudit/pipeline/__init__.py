"""Joins the layers: reads, prepares, splits and audits, for `report` and for every study."""
