"""The demo's table of impressions, with sound features and with faulty ones."""

import numpy as np
import polars as pl

_START, _DAY, _DAYS = 1_709_510_400, 86_400, 28  # From Monday 4 March 2024.
_SLOTS, _ITEMS = 5, 300
_CLICKED, _DATE = pl.col("clicked"), (pl.col("timestamp") - _START) // _DAY


def sound_impressions(rows: int = 60_000, seed: int = 0) -> pl.DataFrame:
    """Four weeks of requests that show five items each. Every feature was known at the time."""
    random, requests, users = np.random.default_rng(seed), rows // _SLOTS, rows // 30
    request, position = np.divmod(np.arange(requests * _SLOTS), _SLOTS)
    user = random.integers(0, users, requests)[request]
    # Each position has its own items, so that no request shows one twice.
    item = (_ITEMS // _SLOTS * random.random(len(request)) ** 1.5).astype(int) * _SLOTS + position
    price = random.lognormal(3, 0.7, _ITEMS).round(2)[item]
    appeal = random.normal(0, 0.7, _ITEMS)[item] + random.normal(0, 0.5, users)[user]
    odds = appeal - 0.3 * np.log(price) - 0.15 * position - 1
    table = pl.DataFrame(
        {
            "request_id": request,
            "user_id": 10_001 + user,
            "item_id": 1001 + random.permutation(_ITEMS)[item],
            "timestamp": _START + np.sort(random.choice(_DAYS * _DAY, requests, False))[request],
            "position": position,
            "clicked": (random.random(len(request)) < 1 / (1 + np.exp(-odds))).astype(np.int8),
            "device": random.choice(["android", "ios", "web"], users, p=[0.45, 0.35, 0.2])[user],
            "price": price,
            "model_score": (odds + random.normal(0, 0.5, len(request))).round(3),
        }
    )
    views, clicks = pl.int_range(pl.len()), _CLICKED.cum_sum() - _CLICKED
    return table.with_columns(
        weekday=_DATE % 7,
        item_views_so_far=views.over("item_id"),
        item_ctr_so_far=((clicks + 1) / (views + 8)).round(4).over("item_id"),
    )


def faulty_impressions(seed: int = 0) -> pl.DataFrame:
    """The same with two features that know the future, and a price that turns to cents."""
    table = sound_impressions(seed=seed)
    seconds = pl.Series(np.random.default_rng([seed, 1]).integers(1, 300, len(table)))
    in_cents = _DATE >= _DAYS - 3
    return table.with_columns(
        item_ctr=_CLICKED.mean().round(4).over("item_id"),
        seconds_on_page=_CLICKED * seconds,
        price=pl.when(in_cents).then((100 * pl.col("price")).round()).otherwise("price"),
    )
