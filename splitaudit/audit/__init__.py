"""Measuring, the checks and their remedies, and the gate. Checks measure; limits judge."""
