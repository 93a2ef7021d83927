"""Finds which column is the user, the item, the time and so on, from names and first rows."""

import re
import shlex
from collections.abc import Callable, Sequence

import polars as pl

from splitaudit.data.schema import OPTIONAL, REQUIRED
from splitaudit.errors import InputError, did_you_mean
from splitaudit.reading.cells import are_numbers, flags, has_decimals, mostly, numbers, tidied
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.tables import MIDNIGHT, PLUS, RawTable, key_of
from splitaudit.reading.times.inference import are_times_of_day, compact_format, looks_like_times

_SESSION = "sessionid session sid sessionkey visitid usersession"

# For each role, groups of equally good names, the best group first.
_NAMES = {
    "user": [
        "userid uid visitorid customerid reviewerid clientid memberid accountid profileid "
        "playerid buyerid shopperid personid custid useridx iduser",
        "user visitor customer reviewer client member username userno customerno",
        _SESSION,
    ],
    "item": [
        "itemid iid movieid asin articleid videoid trackid stockcode productid songid bookid "
        "businessid gameid appid animeid newsid contentid recipeid venueid poiid sku skuid isbn "
        "aid itemidx iditem",
        "item movie article video track product song book parentasin artistid itemno productcode",
    ],
    "time": [
        "timestamp ts unixreviewtime unixtime unixtimestamp epoch timestampms timems tstamp "
        "eventtimestamp eventts clicktimestamp utctimestamp timestamputc",
        "datetime time eventtime eventdatetime createdat occurredat ratedat invoicedate "
        "interactiontime clicktime utctime",
        "date tdat eventdate reviewtime reviewdate orderdate purchasedate transactiondate dt",
    ],
    "rating": ["rating overall stars ratings", "score"],
    "event": [
        "eventtype actiontype behaviortype behaviourtype interactiontype activitytype feedbacktype",
        "event eventname actionname",
        "action behavior behaviour btag",
        "type",
    ],
    "label": ["label", "click clk clicked isclick isclicked", "target"],
    "session": [_SESSION],
    "basket": [],  # Never by name alone: it would change how a log is split.
}
SUBSET_NAMES = {
    *("split", "subset", "set", "dataset", "datasplit", "splittype", "splitname", "settype"),
    *("partition", "part", "phase", "stage", "mode", "usage", "fold", "group", "traintest"),
    *("evalset", "xlabel", "istest", "istrain"),
}
"""Names of columns that may say which subset of a split each row is in."""
# Names, as `key_of` gives them, for the two halves of a time.
_DAY = r"day|date|ymd|^d[st]$"
_TIME_OF_DAY = (
    r"(time|(milli)?sec(ond)?s?|ms)(of|in)(the)?day|.*sincemidnight|sec(ond)?s?"
    r"|clock|tod|hms|hhmm(ss)?|hourmin"
)
# The usual event types, in lower case and without punctuation.
_EVENT_WORDS = (
    r"^(page|item|product|detail)?(i?pv|view|click|clk|impression|browse|detail|buy|purchase|order"
    r"|transaction|checkout|(add|addto|removefrom)?(cart|basket|wishlist)|fav|favou?rite|collect"
    r"|like|share|play|skip|watch)(item|s|e?d)?$"
)
_GROUPS = {role: [set(group.split()) for group in groups] for role, groups in _NAMES.items()}
_SHOWN_COLUMNS = 12
_MOST_EVENT_TYPES = 20
_ASIN = r"^B0[0-9A-Z]{8}$"


Roles = dict[str, str]


def find_roles(table: RawTable, options: DataOptions, *, time_optional: bool = False) -> Roles:
    """The column of each role that has one, as given in the options or else guessed.

    A table with other columns but no known time is refused. With `time_optional`, it is refused
    only if one of them looks like times.
    """
    given = {role: getattr(options, role) for role in (*REQUIRED, *OPTIONAL)}
    roles: Roles = {
        role: find_column(table, reference, f"data.{role}")
        for role, reference in given.items()
        if reference is not None and (role in ("user", "item") or str(reference).lower() != NONE)
    }
    for role in (role for role, reference in given.items() if reference is None):
        if column := _guess(table, role, roles, options):
            roles[role] = column
    if missing := [role for role in ("user", "item") if role not in roles]:
        raise _missing_roles_error(table, missing, roles, options)
    if len({roles.get(role) for role in REQUIRED}) < len(REQUIRED):
        raise InputError(
            f"{table.name}: one column is named for two of user, item and time. Give each its own."
        )
    others = [column for column in table.columns if column not in roles.values()]
    not_found = "time" not in roles and options.time is None
    if not_found and others and (not time_optional or _time_like(table, others)):
        raise _missing_roles_error(table, ["time"], roles, options)
    return roles


def candidates(role: str, columns: Sequence[str]) -> list[str]:
    """The columns with the best names for a role."""
    keys = [key_of(column) for column in columns]
    if "parentasin" in keys:  # In Amazon's reviews of 2023, `asin` is a colour or size of the item.
        keys = [key if key != "asin" else "" for key in keys]
    for group in _GROUPS[role]:
        if found := [column for column, key in zip(columns, keys, strict=True) if key in group]:
            return found
    return []


def find_column(table: RawTable, reference: int | str, asker: str) -> str:
    """The column with this name, in any case and spacing, or this number from 1.

    `asker` is the option or step that named it, for the message if there is no such column.
    """
    text = str(reference)
    if isinstance(reference, str) and text in table.columns:
        return text
    if asker == "data.time" and text.count(PLUS) == 1:
        return PLUS.join(find_column(table, half, asker) for half in text.split(PLUS))
    if text.isascii() and text.isdigit() and len(text) < 9:
        if not 1 <= int(text) <= len(table.columns):
            raise InputError(
                f"{asker} is column {text}, but {table.name} has columns 1 to {len(table.columns)}."
            )
        return table.columns[int(text) - 1]
    key = key_of(text.partition(":")[0] if table.format == "recbole" else text)
    alike = [column for column in table.columns if key_of(column) == key]
    if len(alike) == 1:
        return alike[0]
    advice = (
        did_you_mean(text, table.columns[:50])
        if table.header
        else f"It has no header, so give the column's number from 1.\n{_preview(table)}"
    )
    raise InputError(f"{asker} names the column {text!r}, which {table.name} lacks. {advice}")


def reference_to(table: RawTable, column: str) -> int | str:
    """How the config would name the column."""
    if table.joined and column == table.columns[-1]:
        return PLUS.join(str(reference_to(table, half)) for half in table.joined)
    named = table.header and column.lower() != NONE
    return column if named else table.columns.index(column) + 1


def _guess(table: RawTable, role: str, taken: Roles, options: DataOptions) -> str | None:
    """The column for a role among those not `taken`, by its name or usual place, if any."""
    free = [column for column in table.columns if column not in taken.values()]
    found = candidates(role, free) if table.header else []
    if not found and (number := table.usual.get(role)) and table.columns[number - 1] in free:
        found = [table.columns[number - 1]]
    if role in OPTIONAL:
        return _guess_optional(table, role, found, free, options)
    if role == "time" and len(found) == 1 and table.header:
        return _joined_time(table, found[0], free, options)
    if len(found) > 1:
        choices = " or ".join(f"--{role} {shlex.quote(column)}" for column in found)
        raise InputError(
            f"{table.name} has {len(found)} columns that could be the {role}. "
            f"Say which with {choices}.\n{_preview(table)}"
        )
    return next(iter(found), None)


def _guess_optional(
    table: RawTable, role: str, named: Sequence[str], free: Sequence[str], options: DataOptions
) -> str | None:
    """The one `named` column whose cells fit the role, or for events one of usual types."""

    def fitting(columns: Sequence[str], fits: Callable[[pl.Series], bool]) -> list[str]:
        rows = table.first_rows(columns) if columns else ()
        plain = (c for c in rows if not (c.dtype.is_nested() or c.dtype == pl.Object))
        return [c.name for c in plain if fits(tidied(c, options.missing).drop_nulls())]

    tests = {"rating": _may_be_numbers, "label": _are_flags, "event": _may_be_event_types}
    found = fitting(named, tests.get(role, lambda _: True))
    if role == "event" and len(found) != 1:
        # Only text is cheap and safe to look at: a frame may have columns of any kind.
        others = free[:_SHOWN_COLUMNS] if table.format == "csv" or not table.header else ()
        return next(iter(fitting(found or others, _are_event_words) or found), None)
    return found[0] if len(found) == 1 or (found and role == "label") else None


def _may_be_event_types(cells: pl.Series) -> bool:
    """False for a column called just `type` with many values, which may be an item's category."""
    return key_of(cells.name) != "type" or cells.n_unique() <= _MOST_EVENT_TYPES


def _are_flags(cells: pl.Series) -> bool:
    """Whether all cells are true or false, or 1, 0 or -1."""
    return flags(cells).is_in([-1.0, 0.0, 1.0]).fill_null(False).all()


def _are_event_words(cells: pl.Series) -> bool:
    """Whether most cells are usual event types, such as view or purchase."""
    return cells.dtype == pl.String and mostly(
        cells.str.to_lowercase().str.replace_all(r"[\W_]", "").str.contains(_EVENT_WORDS)
    )


def _joined_time(table: RawTable, best: str, free: Sequence[str], options: DataOptions) -> str:
    """The `best`-named column of times, or `DAY + TIME` where it is only one of the two."""

    def cells(column: str) -> pl.Series:
        return table.sample(column, options.missing).head(1000)

    others = [column for column in free if column != best]
    stem = re.sub("date|day", "time", key_of(best))
    days = [c for c in others if re.search(_DAY, key_of(c)) or candidates("time", [c])]
    hours = [c for c in others if re.fullmatch(_TIME_OF_DAY, key_of(c)) or key_of(c) == stem]
    if not (days or hours) or (own := cells(best)).is_empty():
        return best
    if hours and _are_days(own):
        days = [best]
    elif are_times_of_day(own) or (_may_be_numbers(own) and _are_small(own)):
        hours = [best]
        days = [c for c in days if key_of(c) in ("day", "date") or looks_like_times(cells(c))]
    else:
        return best
    if not days:
        return best
    day, hour = days[0], hours[0]
    if len(days) == 1 and _are_days(cells(day)) and are_times_of_day(cells(hour)):
        return day + PLUS + hour
    choices = " or ".join(f"--time {shlex.quote(column)}" for column in (hour, *days))
    raise InputError(
        f"{table.name} has {len(days) + 1} columns that could be the time. Say which with "
        f"{choices}. If {hour!r} is the time of day, use --time {shlex.quote(day)} --set "
        f"{shlex.quote(f'data.order_by={hour}')}, or write it as 14:05:09.\n{_preview(table)}"
    )


def _are_days(cells: pl.Series) -> bool:
    """Whether they are dates with no time of day."""
    if cells.dtype == pl.Datetime:
        return (cells.dt.truncate("1d") == cells).all()
    if _may_be_numbers(cells) and cells.dtype != pl.Date:
        return compact_format(cells) == "%Y%m%d"
    return looks_like_times(cells) and not (
        cells.cast(pl.String).str.replace(MIDNIGHT, "").str.contains(":").any()
    )


def _are_small(cells: pl.Series) -> bool:
    """Whether the numbers are mostly too small to be epochs or compact dates."""
    return mostly(numbers(cells) < 1e8) and not looks_like_times(cells)


def _may_be_numbers(cells: pl.Series) -> bool:
    return cells.is_empty() or are_numbers(cells)


def _time_like(table: RawTable, columns: Sequence[str]) -> list[str]:
    """The columns whose first cells look like times."""
    rows = table.first_rows(columns)
    return [column for column in columns if looks_like_times(tidied(rows[column], ()))]


def _missing_roles_error(
    table: RawTable, missing: Sequence[str], roles: Roles, options: DataOptions
) -> InputError:
    """The error for roles without a column, with the first rows and flags that may fit them."""
    free = [column for column in table.columns[:_SHOWN_COLUMNS] if column not in roles.values()]
    example: dict[str, str | None] = {}
    if options.time is None and "time" not in roles:
        example["time"] = next(reversed(_time_like(table, free)), None) if free else None
    free = [column for column in free if column != example.get("time")]
    if free:  # A latitude or a price is no id.
        rows = table.first_rows(free)
        free = [column for column in free if not has_decimals(rows[column])]
    if len(missing) == 2 and free:
        first = table.first_rows(free[:1])[:, 0]
        if first.dtype == pl.String and first.str.contains(_ASIN).any():  # Amazon's item is first.
            free[:2] = free[1::-1]
    example = dict(zip([role for role in missing if role != "time"], free, strict=False)) | example
    choices = " ".join(
        f"--{role} {shlex.quote(str(reference_to(table, column))) if column else NONE}"
        for role, column in example.items()
    )
    what = " and ".join(missing)
    cause = f"has no column with a usual name for the {what}" if table.header else "has no header"
    untimed = " (--time none if file order is the order)" if example.get("time") else ""
    return InputError(
        f"{table.name} {cause}. Check against its first rows which column is the {what}, and say "
        f"so, as in {choices or f'--{missing[0]} NAME'}{untimed}.\n{_preview(table)}"
    )


def _preview(table: RawTable) -> str:
    """The header and first three rows, aligned for a message."""
    columns = table.columns[:_SHOWN_COLUMNS]
    rows = [[reference_to(table, c) for c in columns], *table.first_rows(columns).head(3).rows()]
    cells = [[repr("" if cell is None else str(cell)[:24])[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
