import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, hypergeom

import splitaudit
from splitaudit.studies.sampling.rank_study import SampledRanks

RANKS = {"A": [100] * 5, "B": [40, 40, 8437, 9266, 4482], "C": [212, 2, 743, 5342, 1548]}
PAPER = {"sampling.n": 99, "sampling.replacement": True}
WIDE = pl.DataFrame(RANKS).with_row_index("user_id")
LONG = WIDE.unpivot(index="user_id", variable_name="model", value_name="rank")


def closed_form(ranks, items=10_000, **more):
    return splitaudit.sampling(ranks=ranks, items=items, overrides=PAPER | more).audit


def test_the_best_model_comes_last():
    found = {(e.metric, e.n): list(e.values.values()) for e in closed_form(WIDE).closed_form}

    assert found["MRR", None] == pytest.approx([0.010000, 0.010090, 0.101379], abs=1e-6)
    assert found["MRR", 99] == pytest.approx([0.636592, 0.340739, 0.326169], abs=1e-6)
    assert found["Recall@10", 99] == pytest.approx([1.0, 0.4, 0.569422], abs=1e-6)
    assert found["Recall@10", None] == [0, 0, 0.2]


@given(st.integers(2, 400), st.integers(1, 60), st.booleans())
def test_the_expectations_are_sums_over_scipys_distributions(items, negatives, replacement):
    ranks, x = np.unique([1, 2, items // 2 + 1, items]), np.arange(negatives + 1)[:, None]
    chances = (
        binom.pmf(x, negatives, (ranks - 1) / (items - 1))
        if replacement
        else hypergeom.pmf(x, items - 1, ranks - 1, min(negatives, items - 1))
    )
    gains = 1 / np.log2(np.arange(negatives + 1) + 2)

    sampled = SampledRanks(ranks, items, negatives, replacement)

    np.testing.assert_allclose(sampled.expected(gains[:10]), gains[:10] @ chances[:10], atol=1e-10)
    np.testing.assert_allclose(sampled.reciprocal_rank(), (chances / (x + 1)).sum(0), atol=1e-10)


def test_a_huge_catalogue_loses_no_precision():
    sampled = SampledRanks(np.array([1, 2]), 10**8, 100)

    assert sampled.reciprocal_rank() == pytest.approx([1, 1 - 0.5 * 100 / (10**8 - 1)], abs=1e-9)
    assert sampled.expected(np.ones(10)) == pytest.approx([1, 1], abs=1e-6)


def test_a_changed_winner_is_an_error_only_beyond_noise():
    few, many = (closed_form(pl.concat([WIDE] * n), **{"sampling.k": 10}) for n in (1, 200))

    assert (many.answer.winner, many.answer.sampled_winner, many.verdict) == ("C", "A", "error")
    assert few.check("changed-winner").status != "error"


def test_the_long_form_is_paired_by_user_in_any_order(tmp_path):
    shuffled = LONG.sort("model", "rank").rename({"user_id": "User ID", "rank": "Rank"})
    shuffled.write_csv(tmp_path / "ranks.csv", separator=";")

    assert closed_form(tmp_path / "ranks.csv").answer == closed_form(WIDE).answer


def test_one_model_has_expectations_but_no_leaderboard():
    audit = closed_form(pl.DataFrame({"rank": RANKS["A"]}))

    assert audit.answer is None
    assert audit.closed_form


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user_id,a,b\n1,3,4\n2,0,5\n", "row 2: the rank for 'a' is '0'.*from 1"),
        ("user_id,a,b\n1,3,4\n2,1,10001\n", "row 2.*10,000 items"),
        ("user_id,a,b\n1,3,0.25\n", "whole number"),
        ("user_id,a,b\n1,3,\n2,1,1\n", "row 1: the rank for 'b' is missing"),
        ("user_id,model,rank\n1,a,3\n2,b,4\n", "not ranked on the same targets"),
        ("user_id,model,score\n1,a,3\n", "no column rank"),
        ("user_id,model,rank\n1,,3\n", "row 1: the model is missing"),
        ("user_id,model,rank\n", "must hold ranks"),
        ("1,2\n3,4\n", "header"),
    ],
)
def test_bad_ranks_are_refused(tmp_path, text, message):
    (tmp_path / "ranks.csv").write_text(text)

    with pytest.raises(splitaudit.AuditError, match=message):
        closed_form(tmp_path / "ranks.csv")


def test_the_closed_form_needs_the_catalogue_and_uniform_draws():
    with pytest.raises(splitaudit.AuditError, match="--items"):
        closed_form(WIDE, items=None)
    with pytest.raises(splitaudit.AuditError, match="only for random"):
        closed_form(WIDE, **{"sampling.sampler": "skew"})
