# Cold items: whole items are held out, and the model meets them only at test time.
# Train and the inputs span the whole log, so expect the errors future-training and
# input-after-target.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: item_holdout
  validation_share: 0.1  # of the items
  test_share: 0.1
