"""What the studies evaluate with: probe models, ranking metrics and estimates."""
