"""The figures of a check's result as words, for every renderer."""

from splitaudit.phrases import duration, percent
from splitaudit.results import CheckResult, Unit, rounded


def figure(value: float, unit: Unit) -> str:
    if unit == "share":
        return percent(value)
    if unit == "seconds":
        return duration(value)
    return f"{value:.2f}" if unit == "distance" else amount(value)


def amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}".removesuffix(".0")


def fraction(result: CheckResult) -> str:
    """What the value is a share of, or a count out of."""
    if result.count is None or not result.total:
        return ""
    if result.unit == "count" and result.value == result.count:
        return f"of {result.total:,}"
    is_it = result.value == rounded(result.count / result.total)
    return f"{result.count:,} of {result.total:,}" if is_it else ""


def limits(result: CheckResult) -> str:
    def beyond(limit: float) -> str:
        if result.direction == "outside":
            return f"above {figure(limit, result.unit)} or below {figure(1 - limit, result.unit)}"
        return f"{result.direction} {figure(limit, result.unit)}"

    return ", ".join(f"{level} {beyond(limit)}" for level, limit in result.limits.items())


def told(result: CheckResult) -> str:
    return f"Fold {result.fold}: {result.message}" if result.fold else result.message
