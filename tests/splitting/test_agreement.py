"""The strategies make the subsets that the naive rules make."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitaudit.errors import ConfigError
from tests.naive.steps import prepare
from tests.naive.strategies import STRATEGIES, split
from tests.samples import WITH_AND_WITHOUT, rows, rows_in, samples, some, splitters

RECIPES = some([], [{"step": "drop_duplicates"}], [{"step": "sessionize", "gap": "2d"}])


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(sample=samples(baskets=WITH_AND_WITHOUT), recipe=RECIPES, data=st.data())
def test_a_strategy_makes_the_naive_subsets(strategy, sample, recipe, data):
    options = data.draw(splitters(sample, with_random=False)[strategy])
    expected = split(prepare(sample.events, recipe)[-1], options)
    made = sample.study(preprocess=recipe, split=options)
    if not expected:
        with pytest.raises(ConfigError, match=r"whole windows|nothing before it"):
            list(made.splits())
        return
    for fold, subsets in zip(made.splits(), expected, strict=True):
        found = {name: rows_in(log) for name, log in fold.subsets.items()}
        assert found == {name: rows(events) for name, events in subsets.items()}
