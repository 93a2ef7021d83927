import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import splitaudit
from splitaudit.api.demo import sound_log
from splitaudit.cli.app import app
from splitaudit.evaluation.data import Train, cases_of, histories_of
from splitaudit.evaluation.models.registry import DEFAULT, builtin
from splitaudit.evaluation.scoring import Fitted
from splitaudit.studies.sampling import model_study
from splitaudit.studies.sampling.result import SamplingAudit
from tests.logs import study
from tests.sampling.plain import kuairec, ndcg

QUICK = {"models": ["popularity", "sar-cosine", "random"], "sizes": [1, 10], "n": 20}
LOO = {"strategy": "leave_one_out"}


@pytest.fixture(scope="module")
def log():
    return sound_log(250)


def run(data, split=LOO, options=(), **more):
    return splitaudit.sampling(data, {"split": split, "sampling": QUICK | dict(options)}, **more)


def subset(log, split, name="test_target"):
    table = splitaudit.report(log, {"split": split}).table(name)
    return table.rename({"user": "user_id", "item": "item_id"})


def by_user(frame):
    return dict(frame.group_by("user_id").agg("item_id").iter_rows())


class ByNumber:
    """Ranks items by their ids times a stride, so that a test knows the order."""

    def __init__(self, stride):
        self.stride = stride

    def fit(self, train, seed):
        self.scores = -(train.item_ids.to_numpy() * self.stride % 100_003)

    def score(self, inputs):
        return np.tile(self.scores, (len(inputs), 1))


@pytest.mark.parametrize(
    ("sampler", "filter_seen"), [("random", True), ("skew", False), ("full", True)]
)
def test_the_export_holds_the_very_lists_that_were_audited(log, sampler, filter_seen):
    split = {"strategy": "user_ratio", "test_share": 0.3, "validation_share": 0}
    options = {"models": ["random"], "sampler": sampler, "filter_seen": filter_seen, "k": 10}
    train, targets = subset(log, split, "train"), subset(log, split)
    seen, warm = by_user(train), set(train["item_id"])

    result = run(log, split, options, models={"mine": ByNumber(7919)})

    rank = {item: item * 7919 % 100_003 if item in warm else np.inf for item in log["item_id"]}
    lists, scores = by_user(result.negatives()), []
    for user, own in by_user(targets).items():
        excluded = set(seen[user]) if filter_seen else set()
        hits = (set(own) & warm) - excluded
        assert not set(lists[user]) & (excluded | set(own))
        ideal = [sum(1 / np.log2(np.arange(min(len(s), 10)) + 2)) for s in (hits, set(own))]
        scores.append(ndcg(rank, hits, lists[user], 10) * ideal[0] / ideal[1] if hits else 0)
    [mine] = [one for one in result.answer.leaderboard if one.model == "mine"]
    assert mine.sampled.value == pytest.approx(np.mean(scores))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet", "lists.test.negative"])
def test_an_export_passes_its_own_audit_with_the_same_scores(log, tmp_path, name):
    first = run(log)
    first.save(tmp_path, export=tmp_path / name)

    again = run(log, negatives=tmp_path / name).audit

    assert again.answer.sampler == "supplied"
    assert again.answer.leaderboard == first.answer.leaderboard
    assert {check.status for check in again.checks if "negatives" in check.id} == {"ok"}


def test_predictions_count_as_a_model_only_if_they_rank_the_catalogue(log):
    items = subset(log, LOO, "train").select("item_id").unique()
    whole = log.select("user_id").unique().join(items, how="cross")
    whole = whole.with_columns(score=-(pl.col("item_id") * 7919 % 100_003))
    short = whole.filter(pl.col("score").rank(descending=True).over("user_id") <= 20)

    result = run(log, models={"mine": ByNumber(7919)}, predictions={"whole": whole, "short": short})

    assert all(s.ndcg["whole"] == s.ndcg["mine"] for s in result.audit.scenarios)
    assert "short" not in result.audit.setup.models
    assert result.audit.check("short-predictions").status == "warning"
    with pytest.raises(splitaudit.AuditError, match="no two models"):
        run(log, options={"models": ["random"]}, predictions={"short": short})


def test_the_full_scores_are_those_of_the_whole_catalogues_ranks(log):
    prepared = study(log, split=LOO)
    [split] = prepared.splits()
    train = Train.of(histories_of(split.train), split.train.dataset, seed=0)

    found = run(log, options={"models": DEFAULT, "filter_seen": True}).audit.scenario("full").ndcg

    for name in DEFAULT:
        ranks = Fitted.of(builtin(name), train, 0).rank(cases_of(split), filter_seen=True).ranks
        assert found[name] == pytest.approx(np.mean((ranks < 100) / np.log2(ranks + 2.0)))


@pytest.mark.extras
def test_the_studys_seven_models_are_the_default(tmp_path):
    result = splitaudit.sampling(kuairec(tmp_path), "kuairec", overrides={"sampling.sparsities": 0})

    assert result.audit.setup.models == list(model_study.STUDIED)
    assert result.answer.winner != "random"


def test_the_order_of_rows_and_a_sample_of_users_change_no_list(log):
    distinct = log.unique(["user_id", "timestamp"], keep="first", maintain_order=True)
    whole, shuffled = run(distinct), run(distinct.sample(fraction=1, shuffle=True, seed=1))
    sample = run(distinct, options={"users": 50})

    assert shuffled.audit.scenarios == whole.audit.scenarios
    assert (sample.audit.setup.users, sample.audit.setup.population) == (
        50,
        whole.audit.setup.users,
    )
    assert sample.negatives().equals(whole.negatives())
    assert whole.negatives()["user_id"].is_sorted()
    assert "a seeded sample of 50 of" in sample.html()


def test_a_large_log_is_sampled_unless_all_users_are_asked_for(log, monkeypatch):
    monkeypatch.setattr(model_study, "CELLS", 1)
    monkeypatch.setattr(model_study, "FEWEST_SAMPLED", 30)

    assert run(log).audit.setup.users == 30
    assert run(log, options={"users": "all"}).audit.setup.users > 200


def test_what_a_plain_log_cannot_support_is_skipped_with_the_reason(log):
    audit = run(log).audit

    reasons = {one.what: one.reason for one in audit.skipped}
    assert "sampling.positive" in reasons["exposed"] == reasons["random-e"]
    assert "--random-sample" in reasons["wtd"]
    assert not {s.sampler for s in audit.scenarios} & reasons.keys()
    assert {(s.robustness, s.predictive_power) for s in audit.scenarios} == {(None, None)}


def test_exposed_negatives_are_the_test_rows_that_are_not_positive(log):
    split = {"strategy": "user_ratio", "test_share": 0.4}
    options = {"positive": {"column": "rating", "min": 4}, "sampler": "exposed"}
    targets = subset(log, split)
    best = targets.group_by("user_id", "item_id").agg(liked=pl.col("rating").max() >= 4)
    expected = best.filter(~pl.col("liked") & pl.col("liked").any().over("user_id"))

    result = run(log, split, options | {"filter_seen": False}, random_sample=log.head(500))

    assert set(result.negatives().rows()) == set(expected.select("user_id", "item_id").rows())
    assert result.audit.setup.items == targets["item_id"].n_unique()
    assert len({scenario.sampler for scenario in result.audit.scenarios}) == 9


@pytest.mark.parametrize(
    "split",
    [
        {"strategy": "global_time", "quantile": 0.8, "target": "successive"},
        {"strategy": "user_holdout"},
        {"strategy": "k_fold", "folds": 2},
    ],
    ids=lambda split: split["strategy"],
)
def test_a_user_has_one_list_with_all_their_targets(log, split):
    targets = subset(log, split)

    setup = run(log, split).audit.setup

    assert setup.users == targets["user_id"].n_unique()
    assert setup.positives == targets.n_unique(["user_id", "item_id"])


@pytest.mark.slow
def test_the_kuairec_preset_runs_the_whole_grid_on_the_published_files(tmp_path):
    quick = {"sampling.models": QUICK["models"]}

    result = splitaudit.sampling(kuairec(tmp_path), "kuairec", overrides=quick)

    audit, small = result.audit, pl.read_csv(tmp_path / "small_matrix.csv")
    assert len({(s.logger, s.sparsity, s.sampler, s.n) for s in audit.scenarios}) == 3 * 8 * 63
    assert [file.rows for file in audit.inputs][1] == len(small)
    assert audit.setup.positives == pytest.approx(0.9 * (small["watch_ratio"] > 2).sum(), rel=0.05)
    assert audit.answer.leaderboard[-1].model == "random"
    assert audit.scenario("full", logger="uniform", sparsity=0.95).predictive_power.value < 0.9
    assert not audit.skipped
    result.save(tmp_path)
    assert SamplingAudit.model_validate_json((tmp_path / "sampling.json").read_bytes()) == audit


def test_cells_that_the_models_train_on_leave_the_ground_truth(tmp_path):
    small, big = (pl.read_csv(kuairec(tmp_path) / f"{n}_matrix.csv") for n in ("small", "big"))
    config = {"extends": "kuairec", "sampling": QUICK | {"sparsities": [0]}}

    result = splitaudit.sampling(pl.concat([big, small[::9]]), config, ground_truth=small)

    assert f"{len(small[::9]):,} cells" in result.audit.notes[-1]
    assert not set(result.negatives().rows()) & set(small[::9].select("user_id", "video_id").rows())
    with pytest.raises(splitaudit.AuditError, match="do not train on"):
        splitaudit.sampling(small, config, ground_truth=small)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"split": None}, "no test targets.*--config loo"),
        ({"options": {"sampler": "wtd"}}, "wtd, which cannot run.*--random-sample"),
        ({"options": {"models": ["random"]}}, "two models"),
        ({"options": {"models": ["random", "populrity"]}}, "Did you mean 'popularity'"),
        ({"options": {"positive": {"column": "rating", "min": 9}}}, "no positive row"),
        ({"options": {"sparsities": [50]}}, "sparsities"),
        ({"ground_truth": "log"}, "which cells of the ground truth are positive"),
        (
            {"ground_truth": "log", "options": {"positive": {"column": "rating", "min": 4}}},
            "nearly all.*--random-sample",
        ),
        ({"random_sample": pl.DataFrame({"user_id": [1], "item_id": ["x"]})}, "same item ids"),
        ({"negatives": pl.DataFrame({"user_id": ["x"], "item_id": [1]})}, "ids of the log"),
        ({"items": 5}, "for --ranks"),
    ],
)
def test_a_study_that_cannot_be_done_is_refused(log, arguments, message):
    arguments = {key: log if isinstance(v, str) else v for key, v in arguments.items()}

    with pytest.raises(splitaudit.AuditError, match=message):
        run(log, **arguments)


def test_the_studys_models_are_used_where_they_are_installed(monkeypatch):
    monkeypatch.setattr(model_study, "installed", lambda name: name in DEFAULT)
    assert model_study.usual_models() == DEFAULT

    monkeypatch.setattr(model_study, "installed", lambda name: name != "lightfm")
    assert model_study.usual_models()[:3] == ("als", "bpr", "sar-cosine")


def command(*arguments):
    return CliRunner().invoke(app, ["sampling", *map(str, arguments)])


@pytest.fixture
def reversed_ranks(tmp_path):
    """The model that is best on all items is the worse one among sampled negatives."""
    ranks = pl.DataFrame({"steady": [200] * 200, "sharp <b>": [1, 9000] * 100})
    ranks.write_csv(tmp_path / "ranks.csv")
    return ["--ranks", tmp_path / "ranks.csv", "--items", 10_000, "--out", tmp_path]


def test_a_changed_winner_fails_the_run_and_opens_the_report(reversed_ranks, tmp_path):
    more = ["--set", "sampling.n=20"]
    result = command(*reversed_ranks, *more)

    page, found = (tmp_path / "sampling.html").read_text(), (tmp_path / "sampling.json").read_text()
    assert result.exit_code == 1
    assert "Fails: steady wins with 20 random negatives, but sharp <b> wins" in result.output
    assert "but sharp &lt;b&gt; wins on all items.</h1>" in page
    assert "sharp <b>" not in page
    assert json.loads(found)["alerts"][0]["id"] == "changed-winner"
    assert str(tmp_path) not in page + found


def test_fail_on_and_waivers_decide_the_exit_status(reversed_ranks):
    failing = [*reversed_ranks, "--set", "sampling.n=20"]
    waived = [*failing, "--set", "sampling.checks.changed-winner.waive=Matches the paper"]

    assert command(*failing, "--fail-on", "never").exit_code == 0
    assert command(*waived, "--quiet").output == ""
    assert command(*waived, "--fail-on", "warning").exit_code == 1


def test_a_failed_export_writes_nothing(log, tmp_path):
    log.write_csv(tmp_path / "log.csv")
    start = [tmp_path / "log.csv", "-c", "user_ratio", "--out", tmp_path, "--export"]
    quick = ["--set", "sampling.models=[random, popularity]", "--set", "sampling.sizes=1"]

    for name, message in [
        ("a.txt", ".parquet"),
        ("log.csv", "input"),
        ("a.negative", "one target"),
    ]:
        result = command(*start, tmp_path / name, *quick)
        assert (result.exit_code, message in result.output) == (2, True)

    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_an_export_never_replaces_a_file_of_the_data_sets_folder(tmp_path):
    result = command(kuairec(tmp_path), "-c", "kuairec", "--export", tmp_path / "small_matrix.csv")

    assert (result.exit_code, "an input of this run" in result.output) == (2, True)


def test_coat_as_published(data):
    quick = {"sampling.models": QUICK["models"]}

    audit = splitaudit.sampling(data / "exposure/coat", "coat", overrides=quick).audit

    assert [file.rows for file in audit.inputs] == [6960, 4640]
    assert len(audit.scenarios) == 63
    assert audit.scenario("random", 1000).fidelity.value == 1


@pytest.mark.slow
def test_on_beauty_sampling_flatters_every_model_and_fidelity_rises_with_n(data):
    options = {"sampling.models": list(DEFAULT), "sampling.users": 3000}

    audit = splitaudit.sampling(data / "beauty/log.csv", "loo", overrides=options).audit

    fidelity = [s.fidelity.value for s in audit.scenarios if s.sampler == "random"]
    assert all(one.sampled.low > one.full.high for one in audit.answer.leaderboard)
    assert fidelity[3:] == sorted(fidelity[3:])
