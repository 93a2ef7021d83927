# Impressions with a label, for click and ranking models: one cut in time, and every row is kept.
# New users, new items and repeats stay, and each request stays whole on the side where it began.

split:
  strategy: global_time
  quantile: 0.9        # the share of rows before the cut; or test_from: 2024-03-01, or test_period: 1d
  validation: by_time  # or none
  target: all          # every held-out row is scored, with label 0 too

checks:
  one-sided-labels: {error: 0}  # also where the whole table has positives alone
