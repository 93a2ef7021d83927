# Random split: events are held out by lot, whatever their time.
# It suits only data without an order. On a log with times, expect errors for leakage.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: random
  validation_share: 0.1  # of the events; 0 for no validation
  test_share: 0.1
