# Historical replay: at each cut-off, train on all before it and test on the period after it,
# as a model that is retrained on a schedule would be.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: replay
  folds: 4             # cut-offs, counted back from the log's end; or dates: [2024-03-01, 2024-04-01]
  test_period: 7d      # also the distance between cut-offs, unless every is given
  validation: by_time  # or by_user, last_train_item, none
  target: last         # or first, random, all, successive
