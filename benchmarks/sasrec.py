"""SASRec on Amazon Beauty under the two published protocols, and what ties and cold items do.

    python -m benchmarks.sasrec BEAUTY.csv loo|time [KEY=VALUE ...]

It trains eight times, so it wants a GPU.
"""

import sys

import torch

import splitaudit
from splitaudit.studies.impact.text import interval_text, relative

SPLITS = {"loo": {"strategy": "leave_one_out"}, "time": {"strategy": "global_time"}}


def main(log: str, protocol: str, *overrides: str) -> None:
    config = {
        "split": SPLITS[protocol],
        "impact": {"models": ["sasrec"], "choices": ["ties", "cold"]},
    }
    found = splitaudit.impact(log, config, overrides=overrides).impact
    [result] = found.leaderboard
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "the CPU"
    score = result.metrics[found.metric]
    print(f"{protocol}: {found.protocol.users:,} users, {found.run.seconds:.0f} s on {device}")
    print(f"  NDCG@10 {score.value:.4f} ({interval_text(score)}); by seed {result.seeds}")
    for effect in found.effects:
        shift = effect.lead
        print(
            f"  {effect.label}: {shift.after:.4f}, {relative(shift)} "
            f"({interval_text(shift.change)}), "
            f"noise {shift.noise:.4f}, {'clear' if shift.clear else 'within noise'}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
