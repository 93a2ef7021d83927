# Time slices: the log is cut into consecutive windows, and each is a time split of its own.
# Choose a window that fits the log several times, and at most 100 times.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: time_slices
  window: 90d
  test_period: 7d      # the end of each window
  validation: by_time  # or by_user, last_train_item, none
  target: last         # or first, random, all, successive
