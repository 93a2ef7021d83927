import numpy as np
import pytest

from splitaudit.studies.impact.effects import Contrast, effects
from splitaudit.studies.impact.trials import Scores


def scores(users, hit_every):
    hits = (np.arange(users) % hit_every == hit_every - 1).astype(float)
    return Scores(np.arange(users), hits[:, None], np.zeros(1, dtype=bool))


def shift(before, after):
    contrast = Contrast("other", "split", "Another split", "", before, [after])
    [effect] = effects([contrast], ["popularity"], np.zeros(1), seed=0)
    return effect.lead


def test_no_hit_among_a_few_users_is_no_effect():
    # At a hit rate of 2%, forty users have no hit nearly half of the time.
    found = shift(scores(5000, hit_every=50), scores(40, hit_every=50))

    assert (found.relative, found.clear, found.too_few_to_tell) == (-1, False, True)


@pytest.mark.parametrize(
    ("before", "after", "too_few"),
    [
        (scores(5000, hit_every=2), scores(13, hit_every=13), True),
        (scores(100, hit_every=50), scores(100, hit_every=50), True),
        (scores(5000, hit_every=9999), scores(5000, hit_every=9999), True),
        (scores(5000, hit_every=10), scores(4000, hit_every=10), False),
    ],
    ids=["a fall in a small arm", "two hits", "no hit", "many hits"],
)
def test_a_change_is_noise_only_where_a_large_one_is_ruled_out(before, after, too_few):
    found = shift(before, after)

    assert (found.clear, found.too_few_to_tell) == (False, too_few)


def test_no_hit_among_many_users_is_one():
    found = shift(scores(5000, hit_every=50), scores(2000, hit_every=9999))

    assert (found.relative, found.clear) == (-1, True)
