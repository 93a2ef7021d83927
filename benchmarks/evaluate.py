"""12 metrics of lists of 100 items, against RecTools, ranx and pytrec_eval.

    python -m benchmarks.evaluate [USERS] [PYTHON ...]

Each PYTHON is an environment in which to time those of the three libraries that it has. All start
from the same pandas frames in memory, and each figure is the median of three runs after a first.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

ITEMS, LENGTH, HISTORY, CUTOFFS = 20_000, 100, 10, (10, 100)
METRICS = ("ndcg", "recall", "hitrate", "mrr", "map", "precision")
Scores = dict[str, float]


def write(folder: Path, users: int) -> None:
    """Each user has 10 events in train, 1 to 5 targets, and a list that holds a third of those."""
    random, width = np.random.default_rng(0), HISTORY + 5 + LENGTH
    items = random.integers(1, ITEMS // width, (users, width)).cumsum(1)  # Distinct in each row.
    items = random.permutation(ITEMS)[random.permuted(items, axis=1)]
    seen, targets, listed = np.split(items, [HISTORY, HISTORY + 5], axis=1)
    row, place = np.nonzero(random.random((users, 5)) < 1 / 3)
    listed[row, 5 * (20 * random.random(len(row)) ** 2).astype(int) + place] = targets[row, place]
    kept = np.arange(5) < random.integers(1, 6, (users, 1))
    user, day = np.arange(users), 86_400
    parts = {
        "train": (user.repeat(HISTORY), seen.ravel(), (0, 70 * day)),
        "test": (np.nonzero(kept)[0], targets[kept], (70 * day, 84 * day)),
    }
    (folder / "split").mkdir()
    for name, (who, what, span) in parts.items():
        when = 1_704_067_200 + random.integers(*span, len(who))
        rows = pd.DataFrame({"user_id": who, "item_id": what, "timestamp": when})
        rows.sort_values("timestamp").to_parquet(folder / "split" / f"{name}.parquet", index=False)
    rank = np.tile(np.arange(1, LENGTH + 1), users)
    lists = pd.DataFrame({"user_id": user.repeat(LENGTH), "item_id": listed.ravel(), "rank": rank})
    lists.to_parquet(folder / "lists.parquet", index=False)


def ours(train: pd.DataFrame, test: pd.DataFrame, lists: pd.DataFrame, **options: object) -> Scores:
    import splitaudit

    config = {"evaluate": {"k": CUTOFFS, **options}}
    result = splitaudit.evaluate(None, config, train=train, test=test, predictions={"m": lists})
    return {name: score.value for name, score in result.models["m"].metrics.items()}


def rectools(_: pd.DataFrame, test: pd.DataFrame, lists: pd.DataFrame) -> Scores:
    from rectools import metrics as m

    kinds = [lambda k: m.NDCG(k, divide_by_achievable=True), m.Recall, m.HitRate, m.MRR, m.MAP]
    kinds = dict(zip(METRICS, [*kinds, m.Precision], strict=True))
    wanted = {f"{name}@{k}": kind(k) for k in CUTOFFS for name, kind in kinds.items()}
    return m.calc_metrics(wanted, lists, test)


def nested(rows: pd.DataFrame, values: list[float]) -> dict[str, dict[str, float]]:
    """The dicts that ranx and pytrec_eval take. This is quicker than ranx's own `from_df`."""
    names = np.array([*map(str, range(ITEMS))], dtype=object)[rows["item_id"].to_numpy()].tolist()
    users = rows["user_id"].to_numpy()
    edges = [*np.flatnonzero(np.diff(users, prepend=-1)).tolist(), len(users)]
    spans = map(slice, edges, edges[1:])
    return {str(users[at.start]): dict(zip(names[at], values[at], strict=True)) for at in spans}


def dicts(test: pd.DataFrame, lists: pd.DataFrame) -> list[dict[str, dict[str, float]]]:
    scores = (1 / lists["rank"]).tolist()
    return [nested(test.sort_values("user_id"), [1] * len(test)), nested(lists, scores)]


def ranx(_: pd.DataFrame, test: pd.DataFrame, lists: pd.DataFrame) -> Scores:
    from ranx import Qrels, Run, evaluate

    qrels, run = dicts(test, lists)
    wanted = [f"{name}@{k}".replace("hitrate", "hit_rate") for k in CUTOFFS for name in METRICS]
    scores = evaluate(Qrels(qrels), Run(run), wanted)
    return {name.replace("_", ""): value for name, value in scores.items()}


def pytrec_eval(_: pd.DataFrame, test: pd.DataFrame, lists: pd.DataFrame) -> Scores:
    """It has no cutoff for MRR, so that at 10 is made from the whole list's."""
    from pytrec_eval import RelevanceEvaluator

    names = {"ndcg": "ndcg_cut", "recall": "recall", "hitrate": "success", "map": "map_cut"}
    names |= {"precision": "P"}
    qrels, run = dicts(test, lists)
    wanted = {"recip_rank", *(f"{name}.{','.join(map(str, CUTOFFS))}" for name in names.values())}
    table = pd.DataFrame(RelevanceEvaluator(qrels, wanted).evaluate(run).values())
    scores = {
        f"{own}@{k}": table[f"{name}_{k}"].mean() for own, name in names.items() for k in CUTOFFS
    }
    return scores | {
        f"mrr@{k}": table["recip_rank"].where(lambda r, k=k: r >= 1 / k, 0).mean() for k in CUTOFFS
    }


def timed(folder: Path, score: Callable[..., Scores], **options: object) -> tuple[float, Scores]:
    paths = ("split/train", "split/test", "lists")
    frames, seconds = [pd.read_parquet(folder / f"{name}.parquet") for name in paths], []
    for _ in range(4):
        began = time.perf_counter()
        scores = score(*frames, **options)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds[1:]), {name: float(value) for name, value in scores.items()}


def peers(folder: Path) -> None:
    """Prints the time and the scores of each library in this environment."""
    found = [peer for peer in (rectools, ranx, pytrec_eval) if find_spec(peer.__name__)]
    print(json.dumps({peer.__name__: timed(folder, peer) for peer in found}))


def main(users: int, pythons: list[str]) -> None:
    from benchmarks.harness import cost, splitaudit

    with tempfile.TemporaryDirectory() as scratch:
        write(folder := Path(scratch), users)
        own = {
            "with the audit, no baselines": timed(folder, ours, baselines=[]),
            "with the audit and baselines": timed(folder, ours),
        }
        theirs = {}
        for python in pythons:
            command = [python, "-m", "benchmarks.evaluate", "--peers", scratch]
            theirs |= json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        flags = [
            "--predictions",
            folder / "lists.parquet",
            "-k",
            10,
            "-k",
            100,
            "-o",
            folder / "out",
        ]
        whole = cost(splitaudit("evaluate", folder / "split", *flags))
    scores = next(iter(own.values()))[1]
    for name, (seconds, found) in theirs.items():
        gap = max(abs(found[metric] - value) for metric, value in scores.items())
        print(f"{name:<42} {seconds:6.2f} s; its 12 metrics differ from ours by at most {gap:.0e}")
    fastest = min((seconds for seconds, _ in theirs.values()), default=np.nan)
    for name, (seconds, _) in own.items():
        print(f"splitaudit, {name:<30} {seconds:6.2f} s, {fastest / seconds:.1f} times as fast")
    print(f"the whole command, from Parquet to the page: {whole}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peers"]:
        peers(Path(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 100_000, sys.argv[2:])
