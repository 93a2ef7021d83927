# Coat, for `splitaudit sampling coat --config coat`.
# train.ascii has the coats that people chose to rate, and is split here.
# test.ascii has coats that they were shown at random, from which the wtd sampler takes its weights.

split:
  strategy: user_ratio
  order: random
  test_share: 0.25
  validation_share: 0

sampling:
  positive: {column: rating, min: 4}  # Lower ratings are the exposed negatives.
  in_folder: {log: train.ascii, random_sample: test.ascii}
