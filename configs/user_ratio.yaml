# Weak generalisation: every user gives up part of their events is held out, and every user is in train.
# Users are cut at different moments, so expect the error future-training.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: user_ratio
  order: time  # each user's latest events; or random
  validation_share: 0.1
  test_share: 0.1
