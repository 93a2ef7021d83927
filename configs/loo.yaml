# Leave-one-out: each user's last event is the test, and the one before it the validation.
# Common in papers. It trains on other users' future, so expect the error future-training.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: leave_one_out
  n: 1  # events held out per user, for each of validation and test
