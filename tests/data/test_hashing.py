"""Pinned values: if one of these changes, so does every seeded split or every fingerprint."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from splitaudit.data.hashing import Dictionary, id_keys, random_keys, splitmix64
from tests.logs import audit, log, study, table

LOG = table([(n % 6, n * 7 % 11, n // 9) for n in range(36)])
LAST = {"strategy": "leave_one_out"}


def test_the_mix_gives_the_published_start_of_splitmix64():
    states = np.array([0, 0x9E3779B97F4A7C15], dtype=np.uint64)
    assert splitmix64(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_random_keys_and_id_keys_never_change():
    assert random_keys(np.arange(2), 0, "draw").tolist() == [
        8654395548048959659,
        7768286235091051927,
    ]
    assert random_keys(np.arange(2), -5, "ties").tolist() == [
        1028414862797835583,
        315061073793381199,
    ]
    assert id_keys(pl.Series(["7", "007", "ann", "é"])).tolist() == [
        0x63CBE1E459320DD7,
        0xCFDA70DE48F5299E,
        0x70CC55E956986FB1,
        0x32BA4156A8D2CAD7,
    ]


def test_fingerprints_never_change():
    assert audit(LOG).inputs[0].fingerprint == "a3ac26871a66a16a"
    assert audit(log(ann="tea@1 jam@2", bob="é@2.5")).inputs[0].fingerprint == "4633136a508c1c4c"


@pytest.mark.parametrize(
    ("steps", "split", "rows"),
    [
        ([], {"strategy": "random"}, [2, 10, 13, 26]),
        ([], {"strategy": "user_holdout"}, [33]),
        ([], {"strategy": "k_fold"}, [2, 10, 13, 26, 27, 29, 35]),
        ([], {"strategy": "user_ratio", "order": "random"}, [3, 7, 8, 22, 23, 30]),
        (
            [],
            {"strategy": "global_time", "quantile": 0.3, "target": "random"},
            [20, 21, 23, 24, 28, 31],
        ),
        ([{"step": "shuffle_ties"}], LAST, [29, 30, 31, 32, 33, 34]),
        ([{"step": "sample_users", "count": 2}], LAST, [32, 35]),
    ],
)
def test_seeded_splits_never_change(steps, split, rows):
    made = next(study(LOG, seed=3, preprocess=steps, split=split).splits())
    assert sorted(made.target("test").frame()["row"]) == rows


def test_an_id_has_one_key_as_a_number_and_as_text():
    numbers = pl.Series([7, -3, 2**63 - 1])
    assert id_keys(numbers).tolist() == id_keys(pl.Series([*map(str, numbers), "x"])).tolist()[:3]


def test_similar_texts_have_keys_of_their_own():
    texts = [f"{a}{b}{c}" for a in ("", "u", "0") for b in range(300) for c in ("x", "xx", " ")]
    assert len(set(id_keys(pl.Series(texts)).tolist())) == len(set(texts))


@pytest.mark.parametrize(("seed", "purpose"), [(1, "draw"), (0, "ties")])
def test_random_keys_are_even_and_say_nothing_of_another_seed_or_purpose(seed, purpose):
    rows = np.arange(50_000)
    cells = (random_keys(rows, 0, "draw") >> 60) * 8 + (random_keys(rows, seed, purpose) >> 60)
    assert chisquare(np.bincount(cells, minlength=64)).pvalue > 0.001


TEXTS = st.text("aé", max_size=4) | st.integers(0, 99).map("a text beyond twelve bytes {}".format)


@pytest.mark.parametrize(
    ("ids", "dtype"), [(TEXTS, pl.String), (st.integers(-(2**63), 2**63 - 1), pl.Int64)]
)
@given(data=st.data())
def test_a_dictionary_numbers_ids_as_they_first_come(ids, dtype, data):
    dictionary, naive = Dictionary(), {}
    for batch in data.draw(st.lists(st.lists(ids, max_size=40), max_size=5)):
        codes = [naive.setdefault(id, len(naive)) for id in batch]
        assert dictionary.encode(pl.Series(batch, dtype=dtype)).tolist() == codes
        assert dictionary.find(pl.Series(batch, dtype=dtype)).tolist() == codes
    assert dictionary.ids.to_list() == [*naive]


def test_a_dictionary_does_not_keep_the_batches_that_gave_it_a_text():
    dictionary = Dictionary()
    for batch in range(20):
        dictionary.encode(pl.Series(["x" * 100 + str(batch)] * 1000))
    assert pa.chunked_array(dictionary.ids).get_total_buffer_size() < 3 * 100 * 1000
