# KuaiRec, for `splitaudit sampling KuaiRec/data --config kuairec`.
# Models train on the big matrix. The small one is almost fully observed, and is the ground truth.

data:
  time: none  # Some timestamps are empty, and no row should be lost for that.

sampling:
  positive: {column: watch_ratio, above: 2}  # Watched for more than twice the video's length.
  in_folder: {log: big_matrix.csv, ground_truth: small_matrix.csv}
