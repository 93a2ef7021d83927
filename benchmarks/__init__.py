"""Benchmarks. Each makes its own logs and prints ratios that were measured in one run."""
