"""A new check is one function: nothing else need know of it."""

import pytest

from splitaudit import Above, Holdout, Share, check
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
