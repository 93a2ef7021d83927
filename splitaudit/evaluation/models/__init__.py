"""The probe models. `registry` finds them by name."""
