"""`sampling`: whether sampled negatives keep the order of models."""
