"""What was not shown is never reported as safe."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import splitaudit
from splitaudit.api.demo import sound_log
from splitaudit.studies.sampling.result import SamplingAudit
from tests.sampling.test_command import LOO, QUICK, command, run

IN_TIME = {"strategy": "global_time", "quantile": 0.8}
CLEAR = {"models": ["sar-cosine", "random"]}
MODELS = ["--set", "sampling.models=[sar-cosine, random]", "--set", "sampling.sizes=1"]


@pytest.fixture(scope="module")
def log():
    return sound_log(1000)


def of_ranks(ranks, n=100, items=1000):
    return splitaudit.sampling(ranks=ranks, items=items, overrides={"sampling.n": n})


def drawn_ranks(users, seed=0, **scales):
    random = np.random.default_rng(seed)
    ranks = {
        name: random.geometric(1 / scale, users).clip(max=1000) for name, scale in scales.items()
    }
    return pl.DataFrame(ranks)


def files(folder, train, test):
    train.write_csv(folder / "train.csv")
    test.write_csv(folder / "test.csv")
    return ["--train", folder / "train.csv", "--test", folder / "test.csv", "--out", folder / "out"]


@pytest.fixture
def copied(log, tmp_path):
    test = log.filter(pl.col("timestamp") > pl.col("timestamp").quantile(0.9))
    return [*files(tmp_path, log, test), *MODELS]


def test_copied_targets_fail_the_run_and_are_told_first(copied, tmp_path):
    loud, quiet = command(*copied), command(*copied, "--quiet")

    found = json.loads((tmp_path / "out/sampling.json").read_text())
    assert (loud.exit_code, quiet.exit_code, found["verdict"]) == (1, 1, "error")
    assert "target-in-train" in [alert["id"] for alert in found["split_alerts"]]
    assert loud.output.index("target-in-train") < loud.output.index("all items")
    assert quiet.output.startswith("The split fails:")
    assert "Fails:</span> the split is invalid" in (tmp_path / "out/sampling.html").read_text()


def test_the_configs_waivers_apply_to_the_split(copied, tmp_path):
    command(*copied, "--set", "checks.target-in-train.waive=On purpose")

    found = json.loads((tmp_path / "out/sampling.json").read_text())
    assert {a["id"]: a["status"] for a in found["split_alerts"]}["target-in-train"] == "waived"


def test_waived_copies_fail_nothing_but_clear_no_protocol(log):
    ids = ["target-in-train", "target-in-input", "future-training", "input-after-target"]
    config = {"checks": {id: {"waive": "On purpose"} for id in ids}}
    test = log.filter(pl.col("timestamp") > pl.col("timestamp").quantile(0.9))
    ranks = drawn_ranks(2000, good=10, bad=300)

    result = splitaudit.sampling(None, config, ranks=ranks, items=1000, train=log, test=test)

    assert (result.verdict, result.answer.cheapest) == ("ok", None)
    assert "Waived: the split is invalid" in repr(result)
    assert "are also in train. The model has been given" in result.html()


def test_every_fold_is_audited(log):
    strict = {"checks.cold-users.error": -1}
    config = {"split": {"strategy": "k_fold", "folds": 2}, "sampling": QUICK | CLEAR}

    failed = splitaudit.sampling(log, config, overrides=strict)

    assert {alert.fold for alert in failed.audit.split_alerts} == {1, 2}


@pytest.mark.parametrize(
    ("folder", "config", "unread"),
    [("exposure/coat", "coat", "propensities.ascii"), ("splits/ncf-excerpt", None, ".test.rating")],
)
def test_what_is_left_in_a_data_sets_folder_is_named(data, folder, config, unread):
    result = splitaudit.sampling(data / folder, config, overrides={"sampling": QUICK | CLEAR})

    [name] = result.audit.reach.unread_files
    assert name.endswith(unread)


@pytest.mark.parametrize(("users", "advised"), [(10, True), ("all", False)])
def test_all_users_are_advised_only_where_some_were_left_out(log, users, advised):
    result = run(log, IN_TIME, {"models": ["sar-cosine", "sar-jaccard"], "users": users})

    assert ("users: all" in result.audit.check("unsettled-order").fix) == advised


def test_the_verdict_names_the_checks_that_had_no_say(copied, tmp_path):
    lifted = ["checks.target-in-train.waive=On purpose", "sampling.checks.changed-order=off"]

    result = command(*copied, "--set", lifted[0], "--set", lifted[1])

    reach = json.loads((tmp_path / "out/sampling.json").read_text())["reach"]
    assert (reach["waived"], reach["off"]) == (["target-in-train"], ["changed-order"])
    assert "Checks waived: target-in-train." in result.output
    assert (
        "Checks turned off:</strong> changed-order" in (tmp_path / "out/sampling.html").read_text()
    )


def test_an_invalid_split_clears_no_protocol(log):
    ranks = drawn_ranks(2000, good=10, bad=300)

    result = splitaudit.sampling(ranks=ranks, items=1000, train=log, test=log.tail(200))

    assert of_ranks(ranks).answer.cheapest
    assert (result.verdict, result.answer.cheapest) == ("error", None)


def test_a_split_without_targets_is_an_error_of_the_split(log):
    config = {"preprocess": [{"step": "sample_users", "count": 50}], "split": LOO}

    result = splitaudit.sampling(log.unique("user_id"), config | {"sampling": QUICK})

    assert (result.verdict, result.answer) == ("error", None)
    assert "empty-subset" in [alert.id for alert in result.audit.split_alerts]
    assert "No model was scored" in result.html()


def test_future_training_is_told_first_but_leaves_the_study_standing(log):
    sound, leaky = run(log, IN_TIME, CLEAR), run(log, LOO, CLEAR)

    assert (sound.verdict, leaky.verdict) == ("ok", "warning")
    assert "Take care: on a split that fails `future-training`" in repr(leaky)


def test_probe_models_clear_no_protocol(log):
    result = run(log, IN_TIME, CLEAR)

    assert "No harm seen: among the probe models" in repr(result)
    assert (result.answer.cheapest, result.answer.enough) == (None, [])
    assert "Rank all items. Probe models" in result.html()


def test_leaders_that_cannot_be_told_apart_exit_with_3(tmp_path):
    drawn_ranks(300, a=50, b=50, c=500).write_csv(tmp_path / "ranks.csv")
    start = ["--ranks", tmp_path / "ranks.csv", "--items", 1000, "--out", tmp_path]

    result = command(*start)

    assert (result.exit_code, "more users" in result.output) == (3, True)
    assert "Passes" not in result.output
    assert command(*start, "--fail-on", "never").exit_code == 0
    assert command(*start, "--set", "sampling.checks.unsettled-order.waive=Equal").exit_code == 0


def test_trailing_models_that_cannot_be_told_apart_are_a_warning():
    result = of_ranks(drawn_ranks(300, a=5, b=100, c=100))

    assert (result.verdict, result.answer.cheapest) == ("warning", None)


@pytest.mark.parametrize("users", [1, 4, 29])
def test_a_handful_of_users_who_agree_decide_nothing(users):
    assert of_ranks(pl.DataFrame({"a": [1] * users, "b": [500] * users})).verdict == "unverified"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_fewer_users_never_clear_a_protocol_that_changes_the_winner(seed):
    sharp = np.random.default_rng(seed).choice([1, 900], 3000, p=[0.3, 0.7])
    ranks = pl.DataFrame({"sharp": sharp}).with_columns(steady=60, bad=950)

    whole, *parts = (of_ranks(ranks.head(users), 20) for users in (3000, 300, 100, 30, 10))

    assert whole.verdict == "error"
    for part in parts:
        assert part.verdict in ("error", "unverified")
        assert not part.answer.cheapest or part.answer.cheapest.n >= whole.answer.cheapest.n


def test_the_named_protocol_holds_in_real_draws():
    ranks = drawn_ranks(400, good=40, bad=70)
    n, random = of_ranks(ranks).answer.cheapest.n, np.random.default_rng(1)

    def ndcg(model):
        above = ranks[model].to_numpy() - 1
        place = random.hypergeometric(above, 999 - above, n, (500, len(above)))
        return ((place < 100) / np.log2(place + 2)).mean(1)

    assert (ndcg("good") > ndcg("bad")).all()


def test_coat_clears_nothing(data):
    models = {"sampling.models": ["sar-cosine", "sar-jaccard", "popularity", "random"]}

    result = splitaudit.sampling(data / "exposure/coat", "coat", overrides=models)

    assert (result.verdict, result.answer.cheapest) == ("unverified", None)


def test_a_file_of_version_1_still_opens():
    text = Path(__file__).with_name("version_1.json").read_text()

    found = SamplingAudit.model_validate_json(text).model_dump(mode="json")

    assert holds(found, json.loads(text))


def holds(found, stored):
    """Whether all that was stored is there, with or without newer keys."""
    if isinstance(stored, dict):
        return all(holds(found[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return all(holds(*pair) for pair in zip(found, stored, strict=True))
    return found == stored
