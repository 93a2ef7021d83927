"""Gives a supplied split that has no times the times of the full log."""
