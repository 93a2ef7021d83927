# Cross-validation: equal random parts, each the test once. The worst fold decides the verdict.
# Like any random split it ignores time, so on a log with times expect errors for leakage.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: k_fold
  folds: 5
  by: events        # or users
  validation: none  # or next_fold
