"""Runs the same passes on Spark, which reads, shuffles, schedules and retries."""
