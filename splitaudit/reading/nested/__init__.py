"""Tables whose cells are lists of items.

`detection` finds the columns with lists, `lists` reads them, and `tables` makes tables of events.
`impressions` does so for lists of shown items, each of which has a label.
"""
