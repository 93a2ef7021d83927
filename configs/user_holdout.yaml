# Strong generalisation: whole users are held out, and the model meets them only at test time.
# Train spans the whole log, so expect the error future-training. To hold users out without it,
# use gts with split.disjoint_users: true.

preprocess:
  # Drop users and items with fewer than 5 events, and immediate repeats, until nothing changes.
  - {step: core, users: 5, items: 5, drop_consecutive_repeats: true}

split:
  strategy: user_holdout
  validation_share: 0.1  # of the users
  test_share: 0.1
  input_share: 0.8       # the first part of a held-out user's events is input, the rest targets
