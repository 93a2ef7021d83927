"""The HTML report of an audit."""

from splitaudit.render.html.page import page
from splitaudit.results import Audit


def render_report(audit: Audit) -> str:
    return page("report.html", audit=audit)
