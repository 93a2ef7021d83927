"""`compare` on archived alerts.json files: each figure across the runs."""
