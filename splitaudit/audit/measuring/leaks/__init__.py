"""Finds features that know labels which their row could not have known. See docs/features.md."""
