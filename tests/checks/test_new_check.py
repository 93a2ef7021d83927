"""A new check is one function: nothing else need know of it."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from splitaudit import Above, Finding, Holdout, Profile, Share, check
from splitaudit.audit import registry
from splitaudit.render.report.page import render_report
from tests.logs import audit, log
from tests.pages import text_of

EVENTS = log(ann="tea@1 jam@2 pie@3", bob="jam@4 pie@5 tea@6", cy="tea@1 fig@7 jam@8 pie@9")
SPLIT = {"strategy": "leave_one_out", "n": 2, "validation": "none"}


@pytest.fixture(autouse=True)
def new_check():
    @check(warning=Above(0))
    def lone_inputs(holdout: Holdout) -> Share:
        """Target users with one event of input.

        ## Why it matters
        One event says little.

        ## How to fix
        Raise `preprocess.users`, or start again from `preprocess: []`.
        """
        return holdout.share_of_users(lambda targets: targets.position == 2)

    yield
    del registry.REGISTRY[None, lone_inputs.id]


def test_a_share_of_users_is_not_told_as_one_of_targets():
    result = audit(EVENTS, split=SPLIT).check("lone-inputs")

    assert result.message.startswith("2 of 3 test users (67%) are flagged by lone-inputs.")


def test_it_reaches_the_page_with_its_reason_its_fix_and_its_rows():
    html = render_report(audit(EVENTS, split=SPLIT))
    alert = text_of(html.partition('id="alert-lone-inputs">')[2].partition("</article>")[0])

    assert "Warning above 0%" in alert
    assert "One event says little." in alert
    assert "start again from preprocess: []" in alert
    assert "2 example rows" in alert


def seeded_draw(profile):
    random.seed(0)
    return profile.log.summarise(len) * random.random()


def in_an_event_loop(profile):
    async def count():
        return profile.log.summarise(len)

    return asyncio.run(count())


def on_a_thread(profile):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(profile.log.summarise, len).result()


@pytest.mark.parametrize(
    ("measure", "value"),
    [(seeded_draw, 10 * random.Random(0).random()), (in_an_event_loop, 10), (on_a_thread, 10)],
)
def test_no_other_check_runs_in_the_middle_of_it(request, measure, value):
    @check(remedies="Nothing.")
    def own_figure(profile: Profile) -> Finding:
        """A figure.

        ## Why it matters
        It is ours.
        """
        return Finding(measure(profile), "A figure", "A figure.")

    request.addfinalizer(lambda: registry.REGISTRY.pop((None, own_figure.id)))
    found = audit(EVENTS, preprocess=[{"step": "shuffle_ties"}]).checks

    assert [one.value for one in found if one.id == "own-figure"] == [pytest.approx(value)] * 2
