"""Finds the events in a loaded value: rows, a list for each user, or a matrix.

`reader` follows the value's keys and nesting. `rows` and `lists` tell from the cells what unnamed
values are. Lists stay lists here: `nested` turns them into events, as it does for any table.
"""
