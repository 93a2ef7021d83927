"""Finds features that know labels which their row could not have known. See docs/features.md.

Start at `search`, which runs three tests on the rows that `samples` draws. `own_label` compares a
feature with its own row's label. `steps` looks at how it changes from one row of a group, such as
an item, to the next. `aggregates` compares it with the label counts that `groups` and `categories`
rebuild.
"""
