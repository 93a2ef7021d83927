"""Tables whose cells are lists of items.

`detection` finds the columns with lists, `lists` reads them, and `tables` makes tables of events.
"""
