"""Audits of many kinds, and a way to read a page without a browser."""

import json
import re
from functools import cache
from html import unescape

import numpy as np
import polars as pl

import splitaudit
from splitaudit.api.demo import faulty_log, sound_log
from tests.logs import DAY, START, audit, log

LOO, GTS = {"strategy": "leave_one_out"}, {"strategy": "global_time"}
CORE = [{"step": "core", "users": 3, "items": 3}]
MARKUP = '</script><img src="x" onerror="alert(1)">&amp;'


def shop(users=400):
    return sound_log(users)


def long_log(days=5000, each=12):
    """Events on every day, which is the most that a timeline holds."""
    random = np.random.default_rng(0)
    size = days * each
    return pl.DataFrame(
        {
            "user_id": random.integers(0, size // 8, size),
            "item_id": random.zipf(1.3, size) % 3000,
            "timestamp": START - np.arange(size) // each * DAY + random.integers(0, DAY, size),
        }
    )


def _with_time(expression):
    return shop().with_columns(expression.alias("timestamp"))


def _supplied_without_times():
    events = shop().select("user_id", "item_id")
    return audit(None, {"train": events[:-500], "test_target": events[-500:]})


_TIME = pl.col("timestamp")
KINDS = {
    "faulty": lambda: splitaudit.report(faulty_log(), "loo").audit,
    "sound": lambda: audit(shop(), preprocess=CORE, split=GTS),
    "no split": lambda: audit(shop()),
    "one row": lambda: audit(log(ann="tea@1")),
    "three rows": lambda: audit(log(ann="tea@1 jam@2", bob="jam@3"), split=LOO),
    "no times": lambda: audit(shop().drop("timestamp"), data={"time": "none"}, split=LOO),
    "supplied without times": _supplied_without_times,
    "counters": lambda: audit(_with_time(_TIME.rank("dense")), split=GTS),
    "dates": lambda: audit(_with_time(_TIME // DAY * DAY), split=GTS),
    "one hour": lambda: audit(_with_time(START + _TIME % 3600), split=GTS),
    "zeros": lambda: audit(_with_time(_TIME * (pl.int_range(pl.len()) > 3)), split=LOO),
    "zone": lambda: audit(shop(), data={"time_zone": "Asia/Kolkata"}, split=GTS),
    "folds": lambda: splitaudit.report(shop(1000), "replay").audit,
}


@cache
def sample(kind):
    return KINDS[kind]()


def text_of(html):
    body = re.sub(r"<(script|style)\b.*?</\1>|<!--.*?-->", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", body)).split())


def charts_of(html):
    """By id, what each figure gives the page's script."""
    pattern = r'<figure class="chart \w+" id="([^"]+)">.*?"application/json">(.*?)</script>'
    return {id: json.loads(drawing) for id, drawing in re.findall(pattern, html, re.DOTALL)}
