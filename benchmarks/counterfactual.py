"""`counterfactual`: its speed beside Open Bandit Pipeline, and its intervals against the truth.

python -m benchmarks.counterfactual speed OBP_PYTHON [ROWS]
python -m benchmarks.counterfactual coverage [RUNS] [ROWS]
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import splitaudit
from benchmarks import harness
from benchmarks.bandits import Bandit, table
from splitaudit.data.hashing import id_keys
from splitaudit.evaluation.estimates import differences
from splitaudit.studies.counterfactual.estimators import Weighted
from splitaudit.studies.counterfactual.feedback import Feedback
from splitaudit.studies.counterfactual.figures import interval
from splitaudit.studies.counterfactual.policies import Choices, Policy

PEER = Path(__file__).parent.parent / "tests/peers/obp_estimates.py"
WORLDS = {"greedy": Bandit.greedy(), "softmax": Bandit.softmax()}


def speed(python: str, rows: str = "1000000") -> None:
    """Both read the same files, and give four estimates with intervals for one policy."""
    world = Bandit.greedy()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        log, policy = folder / "log.parquet", folder / "policy.parquet"
        world.log(int(rows), positions=3).drop("new").write_parquet(log)
        table(world.new).write_parquet(policy)
        ours = harness.splitaudit("counterfactual", log, "--policy", f"new={policy}", "-o", folder)
        own, theirs = harness.in_turns(ours, [python, PEER, folder], runs=3)
        harness.show(f"counterfactual, {int(rows):,} rows", own, theirs)
        print(
            f"{theirs.seconds / own.seconds:.1f} times as fast. True: {world.value(world.new):.5f}"
        )
        found = json.loads((folder / "counterfactual.json").read_text())["policies"]["new"]
        for key, value in json.loads((folder / "obp.json").read_text()).items():
            print(f"{key:<7} ours {found[key]['value']:.5f}, theirs {value:.5f}")


def covered(world: Bandit, rows: int, runs: int) -> dict[str, float]:
    """How often each interval holds the truth, and how often equal policies are called different.

    The `twin` is another policy with the new one's value, and `level` one with the logged one's.
    """
    truth, logged = world.value(world.new), world.value(world.old)
    policies = {
        "new": world.new,
        "twin": _of_value(world, truth),
        "level": _of_value(world, logged),
    }
    hits = Counter[str]()
    for seed in range(runs):
        log, kind = _feedback(world.log(rows, seed))
        own = log.mean(log.reward)
        found = {n: Weighted(log, _whole(p, kind, log.item)).estimates for n, p in policies.items()}
        for key, value in found["new"].items():
            ends = interval(log, value)
            hits[key] += ends.low <= truth <= ends.high
        for key in ("ips", "snips", "dr"):
            values = {name: one[key] for name, one in found.items()} | {"logged": own}
            gaps = differences(values, len(log.unit_rows), heavy_tails=True)
            gap = gaps["new", "logged"]
            hits[f"{key} difference"] += gap.low <= truth - logged <= gap.high
            # Without Holm's correction, which would only lower these.
            hits[f"{key}: new differs from its twin"] += gaps["new", "twin"].p < 0.05
            hits[f"{key}: logged differs from its twin"] += gaps["level", "logged"].p < 0.05
    return {name: count / runs for name, count in hits.items()}


def _of_value(world: Bandit, value: float) -> np.ndarray:
    """A mixture of a random policy and the best or the worst, with this true value."""
    other = Bandit.softmax(world.rate.shape[1], seed=1).new
    picks = (np.argmax if value > world.value(other) else np.argmin)(world.rate, axis=1)
    extreme = np.eye(world.rate.shape[1])[picks]
    share = (value - world.value(other)) / (world.value(extreme) - world.value(other))
    return share * extreme + (1 - share) * other


def _feedback(log: pl.DataFrame) -> tuple[Feedback, np.ndarray]:
    """The log as the estimators take it, without the audit, which would take most of the time."""
    rows = log.select(
        "propensity",
        unit_key=id_keys(log["user_id"]),
        item="item_id",
        reward=pl.col("click").cast(pl.Float64),
        position=0.0,
    )
    return Feedback(rows, None, 0), log["kind"].to_numpy()


def _whole(policy: np.ndarray, kind: np.ndarray, item: np.ndarray) -> Policy:
    return Policy(policy[kind, item], Choices(kind, *(c.to_numpy() for c in table(policy))))


def coverage(runs: str = "3000", rows: str = "20000") -> None:
    """Prints `covered` for each world, and the verdicts on a twentieth as many sound logs."""
    for name, world in WORLDS.items():
        print(f"{name}: {int(runs):,} logs of {int(rows):,} rows")
        for what, share in sorted(covered(world, int(rows), int(runs)).items()):
            print(f"  {what:<40}{share:.1%}", flush=True)
    for name, world in (WORLDS | {"heavy weights": Bandit.softmax(sharpness=2)}).items():
        policies = {"new": table(world.new), "column": "new", "uniform": "uniform"}
        logs = (world.log(int(rows), seed) for seed in range(int(runs) // 20))
        results = (splitaudit.counterfactual(log, policies=policies) for log in logs)
        print(f"{name}, verdicts: {dict(Counter(result.verdict for result in results))}")


if __name__ == "__main__":
    {"speed": speed, "coverage": coverage}[sys.argv[1]](*sys.argv[2:])
