# Global time split: all users are cut at one moment, so the model never trains on the future.
# Start here unless you must match another protocol.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: global_time
  quantile: 0.9        # the share of events before the cut; or test_from: 2024-03-01, or test_period: 7d
  validation: by_time  # or by_user, last_train_item, none
  target: last         # or first, random, all, successive
