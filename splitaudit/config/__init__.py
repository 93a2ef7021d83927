"""The config: its models, and the way from YAML to them."""
