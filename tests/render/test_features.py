"""The report's section on features."""

import polars as pl
import pytest

from splitaudit.api.demo_impressions import sound_impressions
from splitaudit.render.report.page import render_report
from splitaudit.results import Waiver
from tests.logs import audit
from tests.pages import text_of

TABLE = sound_impressions(4000)
FILES = {"train": TABLE[:3000], "test_target": TABLE[3000:].with_columns(pl.col("price") * 100)}


def section(found):
    return text_of(render_report(found).partition('id="features">')[2].partition("</section>")[0])


@pytest.fixture(scope="module")
def found():
    return audit(None, FILES)


def test_features_at_fault_come_first_and_time_is_named(found):
    text = section(found)

    assert "Of 6 features, 1 has an alert." in text
    assert text.index("Changes its scale in the test.") < text.index("device")
    assert "expected" in text.partition("item_views_so_far")[2].partition("item_ctr_so_far")[0]
    assert "sample" not in text


def test_the_table_has_the_drift_that_the_alert_judges(found):
    (alert,) = (alert for alert in found.alerts if alert.name == "feature-drift[price]")

    assert f"{alert.value:.2f} excess" in section(found)


def test_what_was_not_checked_is_not_called_expected():
    text = section(audit(None, FILES, checks={"feature-drift": "off"}))

    assert "Not checked by feature-drift : Turned off in the config." in text
    assert "expected" not in text.partition("Picture")[2]


def test_a_log_alone_has_no_columns_for_the_test():
    assert "Feature Status AUC Missing Picture" in " ".join(section(audit(TABLE)).split())


@pytest.mark.parametrize("status", ["ok", "warning", "waived"])
def test_a_thousand_features_fit_in_two_megabytes(found, status):
    names = [f"user_embedding_{number}" for number in range(1000)]
    feature, alert = found.features[2], found.check("feature-drift")
    waiver = {"waiver": Waiver(reason="Known")} if status == "waived" else {}
    alerts = [
        alert.model_copy(update={"column": name, "status": status, **waiver})
        for name in names * (status != "ok")
    ]
    features = [feature.model_copy(update={"name": name}) for name in names]
    wide = found.model_copy(update={"features": features, "checks": found.checks + alerts})
    html = render_report(wide)

    assert len(html.encode()) < 2_000_000
    assert all(f">{name}<" in html for name in names[::37])
