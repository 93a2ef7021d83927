import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from splitaudit.errors import ConfigError
from splitaudit.evaluation import matrices
from splitaudit.evaluation.models import counting, registry
from splitaudit.evaluation.options import ModelOptions
from splitaudit.evaluation.rankings import MISS, Cells
from splitaudit.evaluation.scoring import Fitted, ndcg_by_user
from tests.evaluation.planted import planted, prepared
from tests.logs import log, tie_heavy_logs

SMALL = {"width": 32, "blocks": 1, "epochs": 8, "learning_rate": 0.01, "length": 6, "batch": 64}


def fitted(name, train, seed=0, **options):
    return Fitted.of(registry.builtin(name, ModelOptions.model_validate(options)), train, seed)


def ndcg(name, train, cases, seed=0, **options):
    return ndcg_by_user(
        cases, fitted(name, train, seed, **options).rank(cases, False).ranks, 10
    ).mean()


def first_list(name, data, k, **options):
    """What the model recommends to ann, the only user who is long enough to be tested."""
    train, cases = prepared(data, strategy="leave_one_out", validation="none")
    row = cases.histories.user_id.index_of("ann")
    top = fitted(name, train, **options).ranking(train.known(cases.inputs(slice(None)))).top(k)
    return train.item_ids.gather(top[row]).to_list()


@pytest.mark.parametrize("filter_seen", [True, False])
@pytest.mark.parametrize("name", registry.DEFAULT)
@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("shuffle", [None, 0])
def test_the_first_ranks_are_those_of_the_whole_ranking(shuffle, k, name, filter_seen):
    random = np.random.default_rng(0)
    items = (30 * random.random((200, 8)) ** 2).astype(int)
    users = {
        f"u{n}": " ".join(f"i{i}@{t}" for t, i in enumerate(own)) for n, own in enumerate(items)
    }
    train, cases = prepared(log(**users), strategy="leave_one_out", validation="none")
    cases = replace(cases, shuffle=shuffle)

    whole = fitted(name, train).rank(cases, filter_seen).ranks
    first = fitted(name, train).ranks_within(cases, filter_seen, k)

    assert (whole < k).any() or (name == "repeat-last" and filter_seen)
    assert first.tolist() == np.where(whole < k, whole, MISS).tolist()


@pytest.mark.parametrize("name", ["bound", "limited", "least_ranks", "cells"])
def test_a_users_model_may_call_its_attributes_anything(name):
    class Counts:
        def fit(self, train, seed):
            self.counts = train.counts
            setattr(self, name, "its own business")

        def score(self, inputs):
            return np.tile(self.counts, (len(inputs), 1))

    train, cases = prepared(planted(users=100))
    own = Fitted.of(registry.own_entry("own", Counts), train, 0)

    expected = fitted("popularity", train).ranks_within(cases, False, 10)
    assert own.ranks_within(cases, False, 10).tolist() == expected.tolist()


@pytest.mark.parametrize("filter_seen", [True, False])
@pytest.mark.parametrize("neighbours", [3, 20, 100])
def test_sar_counts_no_item_ahead_of_a_target_that_is_not(monkeypatch, neighbours, filter_seen):
    monkeypatch.setattr(counting, "RIVALS", 10)
    train, cases = prepared(planted(users=300, tastes=2, repeat=0.2))
    sar = fitted("sar-cosine", train, sar={"neighbours": neighbours, "pairs": 5000})
    inputs = train.known(cases.inputs(slice(None)))
    rows = np.arange(len(inputs))

    for item in np.random.default_rng(0).integers(train.items, size=(10, len(rows))):
        ahead = sar.model.bound(filter_seen)(inputs, item)
        assert ahead.any()
        assert (ahead <= sar.ranking(inputs, filter_seen).ranks(Cells(rows, item))).all()


def test_the_counting_models_follow_their_definitions():
    data = log(
        ann="jam@1 pie@2 jam@3 tea@4 end@9",
        bob="tea@1 bun@2 tea@3 bun@4 tea@5 pie@6 end@9",
        cat="jam@1 jam@1 jam@1 egg@8 end@9",
    )

    assert first_list("popularity", data, 2) == ["jam", "tea"]
    assert first_list("recent-popularity", data, 1, recent_window="1d") == ["egg"]
    assert first_list("repeat-last", data, 3) == ["tea", "jam", "pie"]
    assert first_list("markov", data, 4) == ["bun", "pie", "jam", "tea"]


def sar_scores(name, train, **options):
    ranking = fitted(name, train, sar=options).ranking(train.histories)
    return ranking.scores if ranking.scores.ndim == 2 else ranking.matrix.toarray()


@given(tie_heavy_logs())
def test_sar_agrees_with_the_dense_textbook_computation(data):
    train, _ = prepared(data)
    b = np.zeros((len(train.histories), train.items))
    b[train.histories.row, train.histories.item] = 1
    k = b.T @ b
    own, other = np.diag(k)[:, None], np.diag(k)[None, :]

    assert sar_scores("sar-cosine", train) == pytest.approx(b @ (k / np.sqrt(own * other)))
    assert sar_scores("sar-jaccard", train) == pytest.approx(b @ (k / (own + other - k)))


@pytest.mark.parametrize("fullness", [0, 1000])
def test_sar_keeps_the_strongest_neighbours_in_blocks_of_any_size(monkeypatch, fullness):
    monkeypatch.setattr(matrices, "CELLS_PER_TERM", fullness)
    monkeypatch.setattr(counting, "BLOCK_PAIRS", 1)
    train, _ = prepared(planted(users=200))
    b = train.matrix.toarray()
    k = b.T @ b
    similar = k / (np.diag(k)[:, None] + np.diag(k)[None, :] - k)
    np.put_along_axis(similar, np.argsort(-similar, axis=1, kind="stable")[:, 5:], 0, axis=1)

    assert sar_scores("sar-jaccard", train, neighbours=5) == pytest.approx(b @ similar, rel=1e-5)


def test_sar_thins_users_only_past_its_budget_of_pairs():
    train, cases = prepared(planted(users=200, tastes=4))

    assert counting.items_per_user(train, 200 * 8**2) is None
    assert counting.items_per_user(train, 200 * 6**2 - 1) == 5
    assert ndcg("sar-cosine", train, cases, sar={"pairs": 5000}) > ndcg("random", train, cases)


def test_random_is_at_chance_and_fixed_by_its_seed():
    train, cases = prepared(planted())
    ranks = [fitted("random", train, seed).rank(cases, False).ranks for seed in (0, 0, 1)]

    assert ranks[0].mean() == pytest.approx(train.items / 2, rel=0.05)
    assert np.array_equal(ranks[0], ranks[1])
    assert not np.array_equal(ranks[0], ranks[2])


def test_equal_scores_are_not_ordered_by_id():
    train, _ = prepared(planted(users=300))

    assert abs(np.corrcoef(train.item_ids, np.arange(train.items))[0, 1]) < 0.2


def test_a_missing_extra_gives_the_install_line(monkeypatch):
    monkeypatch.setattr(registry, "find_spec", lambda library: None)

    with pytest.raises(ConfigError, match=r'pip install "\.\[sasrec\]"'):
        registry.builtin("sasrec")
    with pytest.raises(ConfigError, match="Did you mean 'markov'"):
        registry.builtin("markof")


def test_the_config_imports_no_model():
    code = "import sys, splitaudit.config.schema; print({'scipy', 'torch'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.extras
@pytest.mark.parametrize("name", ["als", "bpr", "lightfm"])
@pytest.mark.parametrize("strategy", ["leave_one_out", "user_holdout"])
def test_a_factor_model_learns_tastes_and_repeats_with_its_seed(name, strategy):
    train, cases = prepared(planted(tastes=8, users=600), strategy=strategy)
    options, inputs = {name: {"factors": 8}}, train.known(cases.inputs(slice(None)))
    scores = [fitted(name, train, seed, **options).model.score(inputs) for seed in (0, 0, 1)]

    assert ndcg(name, train, cases, **options) > 1.5 * ndcg("popularity", train, cases)
    assert np.array_equal(scores[0], scores[1])
    assert not np.array_equal(scores[0], scores[2])


@pytest.fixture
def one_thread():
    """On a busy machine, PyTorch's threads spend a small model's time waiting for each other."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.extras
@pytest.mark.usefixtures("one_thread")
def test_sasrec_learns_a_sequence_and_repeats_with_its_seed():
    train, cases = prepared(planted(chain=0.8, users=600))
    options = SMALL | {"device": "cpu"}
    scores = [ndcg("sasrec", train, cases, seed, sasrec=options) for seed in (0, 0, 1)]

    assert scores[0] > 0.6
    assert scores[0] == scores[1] != scores[2]


@pytest.mark.extras
@pytest.mark.usefixtures("one_thread")
def test_sasrec_scores_a_user_alike_in_any_batch_and_with_logits_in_pieces(monkeypatch):
    train, cases = prepared(planted(chain=0.8, users=100), strategy="random", validation_share=0.3)
    options, inputs = SMALL | {"epochs": 1, "dropout": 0}, train.known(cases.inputs(slice(None)))
    model = fitted("sasrec", train, sasrec=options).model
    alone = [model.score(inputs.take(np.array([row])))[0] for row in range(len(inputs))]
    monkeypatch.setattr("splitaudit.evaluation.models.sasrec.MOST_LOGITS", 10_000)
    in_pieces = fitted("sasrec", train, sasrec=options).model

    assert model.score(inputs) == pytest.approx(np.array(alone), abs=1e-4)
    assert in_pieces.score(inputs) == pytest.approx(model.score(inputs), abs=1e-2)
