"""Scores the lists and the rows in a folder with RecTools and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from rectools import metrics as m
from sklearn import metrics as sk

lists, targets, rows = (pd.read_parquet(f"{name}.parquet") for name in ("lists", "targets", "rows"))
kinds = {"recall": m.Recall, "hitrate": m.HitRate, "mrr": m.MRR, "map": m.MAP}
kinds |= {"precision": m.Precision, "ndcg": lambda k: m.NDCG(k, divide_by_achievable=True)}
wanted = {f"{name}@{k}": kind(k) for name, kind in kinds.items() for k in (1, 10)}
users = [own for _, own in rows.groupby("user_id") if own["label"].nunique() == 2]
aucs = [sk.roc_auc_score(own["label"], own["chance"]) for own in users]
found = {name: metric.calc(lists, targets) for name, metric in wanted.items()} | {
    "auc": sk.roc_auc_score(rows["label"], rows["chance"]),
    "gauc": np.average(aucs, weights=[*map(len, users)]),
    "log_loss": sk.log_loss(rows["label"], rows["chance"]),
    "rmse": sk.root_mean_squared_error(rows["rating"], rows["chance"]),
    "mae": sk.mean_absolute_error(rows["rating"], rows["chance"]),
}
Path("theirs.json").write_text(json.dumps({name: float(value) for name, value in found.items()}))
