"""Finds which column is the user, the item, the time and so on, from names and first rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, permutations, product

import polars as pl

from splitaudit.data.schema import OPTIONAL, REQUIRED
from splitaudit.errors import ChoiceError, InputError, did_you_mean
from splitaudit.reading.cells import are_flags, are_numbers, has_decimals, mostly, numbers, tidied
from splitaudit.reading.options import NONE, PLUS, DataOptions
from splitaudit.reading.tables import RawTable, key_of, words_of
from splitaudit.reading.times.inference import are_times_of_day, compact_format, looks_like_times
from splitaudit.reading.times.joining import MIDNIGHT, calendar_columns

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
        "item movie article video track product song book parentasin artistid itemno productcode "
        "materialnumber",
    ],
    "time": [
        "timestamp ts unixreviewtime unixtime unixtimestamp epoch timestampms timems tstamp "
        "eventtimestamp eventts clicktimestamp utctimestamp timestamputc",
        "datetime time eventtime eventdatetime createdat occurredat ratedat invoicedate "
        "interactiontime clicktime utctime",
        "date tdat eventdate reviewtime reviewdate orderdate purchasedate transactiondate dt",
        "impressiontime checkintime actiontime",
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
    "request": ["requestid reqid impressionid slateid", "request queryid qid searchid srchid"],
    "position": ["position displayposition slotposition itemposition", "pos slot"],
    "propensity": ["propensity propensityscore pscore actionprob loggingprob loggingprobability"],
    "label_time": [],
    "feature_time": [],
}
# Roles that are guessed only beside a label. In a plain log these names mean other things.
_OF_IMPRESSIONS = ("request", "position", "propensity")
# Names that mean the role only in a table with no other column that could be an id.
_LAST_RESORT = {
    "user": {"u", "uidx", "usr", "userindex", "groupid", "playlistid"},
    "item": {
        *("i", "iidx", "itm", "itemindex", "bundleid", "locationid", "locid", "placeid", "gmapid"),
        *("poi", "venue", "location", "artist", "musicid", "courseid", "photoid", "adid", "mid"),
    },
}
# Names that mean the item only beside another: Mult-VAE's songs, and Taobao's ads with clicks.
_ITEM_BESIDE = {"sid": "uid", "adgroupid": "clk"}
# Names and ids that hint at a role: enough to suggest a column, but not to take it.
_NAME_HINTS = {
    "user": r".*(user|customer|visitor|member|session).*(id|key|hash|code|idx|no|token)",
    "item": r".*(item|product|article|movie|track|song|sku).*(id|key|hash|code|idx|no|token)",
}
_ID_HINTS = {
    "user": r"^(A[0-9A-Z]{11,20}|(?i:u|user)[_-]?\d+)$",
    "item": r"^(B0[0-9A-Z]{8}|(?i:i|item)[_-]?\d+)$",
}
# The words of a name that may be of times, and those that may be of places in a sequence.
_TIME_WORDS = r"(?!candid|sentim).*(time|date|stamp).*|ts|dt|ds|at|when|epoch|created|updated"
_ORDER_WORDS = (
    r"t|(sec|second|minute|hour|day|week|month|year)s?"
    r"|period|step|tick|order|pos|position|seq|sequence|rank|turn|round"
)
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
_IDS = ("user", "item")
_SHOWN_COLUMNS = 12
_MOST_EVENT_TYPES = 20


_MOST_COLUMNS = 100
_MOST_CHOICES = 6
_FEW_VALUES = 20  # As many as a scale of ratings may have.

Roles = dict[str, str]
Choice = dict[str, str]
"""Keys of the `data` config, each with a column or `none`."""


def find_roles(table: RawTable, options: DataOptions, *, time_optional: bool = False) -> Roles:
    """The column of each role that has one, as given in the options or else guessed.

    A table without a known time is refused if another column could be one. With `time_optional`,
    only cells that look like times count, and a name does not.
    """
    given = {role: getattr(options, role) for role in (*REQUIRED, *OPTIONAL)}
    roles: Roles = {
        role: find_column(table, reference, f"data.{role}")
        for role, reference in given.items()
        if reference is not None
        if str(reference).lower() != NONE or (role in _IDS and reference in table.columns)
    }
    # The label comes first, since other names mean other things beside it.
    for role in sorted((role for role in given if given[role] is None), key=lambda r: r != "label"):
        if role in _OF_IMPRESSIONS and "label" not in roles:
            continue
        # A day's purchases are often one basket, and the day is then still their time.
        taken = {own: c for own, c in roles.items() if (role, own) != ("time", "basket")}
        if column := _guess(table, role, taken, options):
            roles[role] = column
    if missing := _missing_ids(table, roles, options):
        raise _missing_roles_error(table, missing, roles, options)
    if len(set(required := [roles[role] for role in REQUIRED if role in roles])) < len(required):
        raise InputError(
            f"{table.name}: one column is named for two of user, item and time. Give each its own."
        )
    others = [column for column in table.columns if column not in roles.values()]
    untimed = "time" not in roles and options.time is None and others
    if untimed and (times := (_time_like if time_optional else _possible_times)(table, others)):
        raise _unknown_time_error(table, times, options)
    return roles


def _missing_ids(table: RawTable, roles: Roles, options: DataOptions) -> list[str]:
    """Which of user and item must still be named.

    A table with a label may do without the user, and then also without the item, unless one of
    its columns hints at being one.
    """
    missing = [role for role in _IDS if role not in roles]
    if "label" not in roles:
        if denied := [role for role in missing if getattr(options, role)]:
            raise InputError(
                f"data.{denied[0]} is none, which only a table with a label may have. Name the "
                f"column with --{denied[0]}, or the labels of {table.name} with --label."
            )
        return missing
    missing = [role for role in missing if getattr(options, role) is None]
    if "user" in roles:
        return missing
    free = [column for column in table.columns if column not in roles.values()][:_MOST_COLUMNS]
    rows = table.first_rows(free) if free and missing else ()
    return [role for role in missing if any(_hints_at(role, cells) for cells in rows)]


def in_usual_order(table: RawTable, options: DataOptions, *, of_split: bool) -> RawTable:
    """Takes a headerless table for user, item and a value, unless its first rows speak against it.

    The value is the time if it looks like one. Four columns, with both, need more evidence: ids
    that show their roles, or a split's file, since publishers of logs disagree on the order.
    """
    as_usual = str(options.user or 1) == "1" and str(options.item or 2) == "2"
    if table.header or table.usual or not as_usual or not 2 <= len(table.columns) <= 5:
        return table
    user, item, *values = (tidied(c, options.missing) for c in table.first_rows(table.columns))
    if values and not values[-1].count():  # Each line ends in a separator.
        values.pop()
    width = 2 + len(values)
    times = [number for number, cells in enumerate(values, 3) if looks_like_times(cells)]
    others = [(number, cells) for number, cells in enumerate(values, 3) if number not in times]
    tabbed = of_split and table.found.get("separator") == "\t"  # As Elliot writes them.
    known = _hints_at("user", user) and _hints_at("item", item)
    known |= of_split and are_numbers(user) and are_numbers(item)
    if (
        width > 4
        or re.search(r"\bitems? users?\b", " ".join(words_of(table.name.rpartition("/")[2])))
        or not (_may_be_ids(user) and _may_be_ids(item))
        or _hints_at("item", user)
        or _hints_at("user", item)
        or not (tabbed or all(_may_be_values(cells, item) for _, cells in others))
        or not (tabbed or width < 4 or (known and len(times) == 1))
    ):
        return table
    _refuse_sizes(table, user, item)
    usual = {"user": 1, "item": 2} | ({"time": times[0]} if times else {})
    if others and width < 4 + len(times):
        usual["rating"] = others[0][0]
    elif others:
        usual |= {"rating": 3, "time": 4}
    note = "With no header, the columns are taken in the usual order: user, item, then any value."
    return replace(table, usual=usual, notes=(*table.notes, note))


def has_values(table: RawTable) -> bool:
    """Whether a table without a header has ratings or times, which lists of items do not."""
    _, item, *values = (tidied(cells, ()) for cells in table.first_rows(table.columns[:4]))
    return any(
        has_decimals(cells)
        or (looks_like_times(cells) and not looks_like_times(item))
        or (cells.count() == len(cells) and cells.n_unique() * 4 < item.n_unique())
        for cells in values
    )


def candidates(role: str, columns: Sequence[str]) -> list[str]:
    """The columns with the best names for a role."""
    keys = [key_of(column) for column in columns]
    if "parentasin" in keys:  # In Amazon's reviews of 2023, `asin` is a colour or size of the item.
        keys = [key if key != "asin" else "" for key in keys]
    if "siteid" in keys:  # In Avazu's clicks, the app and the site are where the ad was shown.
        keys = [key if key != "appid" else "" for key in keys]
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
    parts = text.split(PLUS) if PLUS in text else re.split(r"\s*[+,]\s*", text)
    alone = any(column.casefold() == text.casefold() for column in table.columns)
    if asker == "data.time" and len(parts) > 1 and not alone:
        return PLUS.join(find_column(table, part, asker) for part in parts)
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
    if column not in table.columns[: -1 if table.joined else None]:
        return PLUS.join(str(reference_to(table, part)) for part in column.split(PLUS))
    named = table.header and column.lower() != NONE
    return column if named else table.columns.index(column) + 1


def _guess(table: RawTable, role: str, taken: Roles, options: DataOptions) -> str | None:
    """The column for a role among those not `taken`, by its name or usual place, if any."""
    free = [column for column in table.columns if column not in taken.values()]
    found = candidates(role, free) if table.header else []
    if not found and (number := table.usual.get(role)) and table.columns[number - 1] in free:
        found = [table.columns[number - 1]]
    if not found and table.header and role in _LAST_RESORT:
        found = vaguely_named(table, role, free)
    if not found and role == "time" and "label" in taken:  # Avazu's YYMMDDHH.
        found = _time_like(table, hours) if (hours := [c for c in free if c == "hour"]) else []
    if role in ("rating", "event") and "label" in taken and table.header:
        # A column with a role is not checked as a feature, so a vague sign is not enough.
        free = found = [column for column in found if key_of(column) not in ("score", "type")]
    if role in OPTIONAL:
        return _guess_optional(table, role, found, free, options)
    if role == "time" and (calendar := _calendar_time(table, found, free)):
        return calendar
    if role == "time" and len(found) == 1 and table.header:
        return _joined_time(table, found[0], free, options)
    if role == "item" and len(found) == 1:
        _refuse_mostly_empty(table, found[0], free, options)
    if len(found) > 1:
        cause = f"{table.name} has {len(found)} columns that could be the {role}."
        raise _choice_error(table, options, cause, [{role: column} for column in found])
    return next(iter(found), None)


def vaguely_named(table: RawTable, role: str, free: Sequence[str]) -> list[str]:
    """The columns whose name is too vague alone, but which the table's other columns explain."""
    keys = {key_of(column) for column in table.columns}
    vague = _LAST_RESORT[role]
    if role == "item":
        vague = vague | {key for key, beside in _ITEM_BESIDE.items() if beside in keys}
    named = [column for column in free if key_of(column) in vague]
    if not named or key_of(named[0]) == "adgroupid":  # An ad has many other ids, as its features.
        return named
    known = {*SUBSET_NAMES, *_LAST_RESORT["item"], "index", "idx", "unnamed0", "column1"}
    rivals = [
        column
        for column in free
        if column not in named and key_of(column) not in known
        if not any(candidates(other, [column]) for other in _NAMES)
    ]
    rows = table.first_rows(rivals) if rivals else ()
    many = (c for c in rows if _may_be_ids(c) and c.n_unique() > min(_FEW_VALUES, len(c) // 2))
    return [] if any(not looks_like_times(cells) for cells in many) else named


def _refuse_mostly_empty(
    table: RawTable, item: str, free: Sequence[str], options: DataOptions
) -> None:
    """Refuses an item column that most rows lack, beside one such as article_ids_clicked."""
    rivals = [c for c in free if c != item and key_of(c).startswith(key_of(item) + "s")]
    if rivals and mostly(tidied(table.first_rows([item])[:, 0], options.missing).is_null()):
        clicked = [{"item": column} for column in rivals if "click" in key_of(column)]
        cause = f"Most rows of {table.name} have no {item!r}, so it may not be the item."
        raise _choice_error(table, options, cause, clicked, "Give --item the name of its column.")


def _guess_optional(
    table: RawTable, role: str, named: Sequence[str], free: Sequence[str], options: DataOptions
) -> str | None:
    """The one `named` column whose cells fit the role, or for events one of usual types."""

    def fitting(columns: Sequence[str], fits: Callable[[pl.Series], bool]) -> list[str]:
        rows = table.first_rows(columns) if columns else ()
        plain = (c for c in rows if not (c.dtype.is_nested() or c.dtype == pl.Object))
        return [c.name for c in plain if fits(tidied(c, missing).drop_nulls())]

    missing = (*options.missing, *map(str.lower, options.missing))  # As conversion takes `n/a`.

    if role in _OF_IMPRESSIONS:
        ordering = [find_column(table, c, "data.order_by") for c in options.order_by or ()]
        listed = [find_column(table, c, "data.features") for c in options.features or ()]
        named = [column for column in named if column not in (*ordering, *listed)]
    tests = {
        "rating": _may_be_numbers,
        "label": are_flags,
        "event": _may_be_event_types,
        "request": _may_be_ids,
        "position": _are_positions,
        "propensity": _are_chances,
    }
    found = fitting(named, tests.get(role, lambda _: True))
    if role == "label":  # An empty column would make every row a negative.
        found = [c for c in found if _has_cells(table, c, options)]
    if role == "event" and len(found) != 1:
        # Only text is cheap and safe to look at: a frame may have columns of any kind.
        others = free[:_SHOWN_COLUMNS] if table.format == "csv" or not table.header else ()
        return next(iter(fitting(found or others, _are_event_words) or found), None)
    return found[0] if len(found) == 1 or (found and role == "label") else None


def _has_cells(table: RawTable, column: str, options: DataOptions) -> bool:
    """Whether any cell of the column is filled, or the table has no rows."""
    first = table.first_rows([column])[:, 0]
    batches = chain([first], table.cells(column))
    return first.is_empty() or any(tidied(cells, options.missing).count() for cells in batches)


def _may_be_event_types(cells: pl.Series) -> bool:
    """False for a column called just `type` with many values, which may be an item's category."""
    return key_of(cells.name) != "type" or cells.n_unique() <= _MOST_EVENT_TYPES


def _are_positions(cells: pl.Series) -> bool:
    """Whether all cells are whole numbers from 0."""
    places = numbers(cells)
    return ((places >= 0) & (places == places.floor())).fill_null(False).all()


def _are_chances(cells: pl.Series) -> bool:
    """Whether all cells are numbers from 0 to 1."""
    return numbers(cells).is_between(0, 1).fill_null(False).all()


def _are_event_words(cells: pl.Series) -> bool:
    """Whether most cells are usual event types, such as view or purchase."""
    return cells.dtype == pl.String and mostly(
        cells.str.to_lowercase().str.replace_all(r"[\W_]", "").str.contains(_EVENT_WORDS)
    )


def _calendar_time(table: RawTable, named: Sequence[str], free: Sequence[str]) -> str | None:
    """`year + month + day` and any finer units, if they spell dates and no other column does.

    The columns that are `named` as times must be among them, as `date` may be the day of a month.
    """
    parts = calendar_columns(free)
    if not (parts and set(named) <= set(parts)) or _time_like(table, free):
        return None
    if key_of(parts[-1]).endswith("time") and not are_times_of_day(table.sample(parts[-1], ())):
        return None  # Numbers may as well be a duration.
    name = PLUS.join(parts)
    if _may_be_weekdays(table, parts):
        return None
    return name if looks_like_times(table.with_time(name).sample(name, ())) else None


def _may_be_weekdays(table: RawTable, calendar: Sequence[str]) -> bool:
    """Whether the day of these `calendar_columns` is never above 7, through several months."""
    months, days = (table.sample(column, ()) for column in calendar[1:3])
    return months.n_unique() > 1 and numbers(days).le(7).fill_null(False).all()


def hours_beside(table: RawTable, time: str) -> str | None:
    """`DATE + HOUR`, if the `time` holds whole days and another column is called `hour`.

    It is never taken unasked, since that hour may be in another zone than the date.
    """
    hours = [c for c in table.columns if key_of(c) in ("hour", "hr") and c != time]
    if not hours or table.joined or not _are_days(table.sample(time, ())):
        return None
    fits = numbers(table.sample(hours[0], ())).is_between(0, 23).all()
    return time + PLUS + hours[0] if fits else None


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
    cause = (
        f"{table.name} has {len(days) + 1} columns that could be the time. If {hour!r} is the time "
        "of day, take the day and order by it, or write it as 14:05:09."
    )
    choices: list[Choice] = [{"time": column} for column in (hour, *days)]
    raise _choice_error(table, options, cause, [{"time": day, "order_by": hour}, *choices])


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


def _possible_times(table: RawTable, columns: Sequence[str]) -> list[str]:
    """The columns that could be times, by their cells or their name, or as nameless numbers."""

    def may_be(cells: pl.Series) -> bool:
        if not table.header and are_numbers(cells) and cells.n_unique() > _FEW_VALUES:
            return True
        words = words_of(cells.name)
        hints = f"{_TIME_WORDS}|{_ORDER_WORDS}" if are_numbers(cells) else _TIME_WORDS
        named = any(re.fullmatch(hints, word) for word in words) and words[-1] != "id"
        return named or looks_like_times(cells) or are_times_of_day(cells)

    return [cells.name for cells in table.first_rows(columns) if may_be(tidied(cells, ()))]


def _may_be_ids(cells: pl.Series) -> bool:
    """False for numbers with fractions, dates, and lists of numbers."""
    if cells.dtype.is_nested() or cells.dtype.is_temporal() or cells.dtype == pl.Object:
        return False
    listed = cells.dtype == pl.String and cells.str.contains(r"^\W*\d+(\W*[ ,]\d+)+\W*$").any()
    dates = not are_numbers(cells) and looks_like_times(cells)
    return not (listed or dates or has_decimals(cells))


def _may_be_values(cells: pl.Series, items: pl.Series) -> bool:
    """Whether a third column holds values or event types, not items after a rating or time."""
    uneven = cells.null_count() > len(cells) / 20  # As short lists of items are.
    if uneven or not (are_numbers(cells) or _are_event_words(cells)):
        return False
    if has_decimals(cells) or cells.n_unique() <= _FEW_VALUES:
        return True
    return items.n_unique() > _FEW_VALUES and not looks_like_times(items)


def _hints_at(role: str, cells: pl.Series) -> bool:
    """Whether the column's name or its ids, such as Amazon's, are of this role."""
    key = key_of(cells.name)
    if key in _LAST_RESORT[role] or re.fullmatch(_NAME_HINTS[role], key):
        return True
    return cells.dtype == pl.String and mostly(cells.drop_nulls().str.contains(_ID_HINTS[role]))


def _refuse_sizes(table: RawTable, users: pl.Series, items: pl.Series) -> None:
    """Refuses a first row that gives the numbers of users and items, as Matrix Market's does."""

    def leads(cells: pl.Series) -> bool:
        """Whether the first cell is the greatest of its column, by at most one."""
        first = numbers(cells)
        if first.has_nulls() or first.arg_max():
            return False
        whole = pl.concat(numbers(tidied(batch, ())) for batch in table.cells(cells.name))
        return whole.arg_max() == 0 and (whole[1:] >= whole[0] - 1).any()

    if len(users) > 100 and users[0] != users[1] and leads(users) and leads(items):
        raise InputError(
            f"{table.name} begins with a line that seems to count its users and items, since no "
            f"id is greater. Remove it, or if it is an event, add a header.\n{_preview(table)}"
        )


def _missing_roles_error(
    table: RawTable, missing: Sequence[str], roles: Roles, options: DataOptions
) -> InputError:
    """The error for a user or an item without a column, with any columns that hint at them."""
    free = [column for column in table.columns if column not in roles.values()][:_MOST_COLUMNS]
    rows = table.first_rows(free) if free else ()
    hinted = {role: [cells.name for cells in rows if _hints_at(role, cells)] for role in missing}
    if not table.header and any(hinted.values()):  # The other role may have only one column left.
        left = [c.name for c in rows if _may_be_ids(c) and not are_numbers(c)]
        left = [name for name in left if not any(name in own for own in hinted.values())]
        hinted = {role: own or left * (len(left) == 1) for role, own in hinted.items()}
    if "label" in roles:
        hinted = {role: [*own, NONE] if own else [] for role, own in hinted.items()}
    choices = [dict(zip(missing, own, strict=True)) for own in product(*hinted.values())]
    times = _time_like(table, free) if free and not (options.time or "time" in roles) else []
    if not (table.header or any(hinted.values())) and len(missing) == 2 and len(times) == 1:
        choices = _either_order(table, times[0])
    what = " and ".join(missing)
    cause = f"has no column with a usual name for the {what}" if table.header else "has no header"
    flags = " and ".join(f"--{role}" for role in missing)
    how = "name" if table.header else "number"
    remedy = f"Give {flags}{', each' * (len(missing) > 1)} with the {how} of its column"
    remedy += ", or none" * ("label" in roles)
    remedy += ", and likewise --time." if times else "."
    return _choice_error(table, options, f"{table.name} {cause}.", choices, remedy)


def _either_order(table: RawTable, time: str) -> list[Choice]:
    """Both orders of user and item, if just two columns beside the time and ratings may be ids."""
    rows = (tidied(cells, ()) for cells in table.first_rows(table.columns[:_MOST_COLUMNS]))
    ids = [cells for cells in rows if cells.name != time and _may_be_ids(cells)]
    if len(ids) > 2:  # The first column may have few values because the rows are sorted by it.
        ids[1:] = [cells for cells in ids[1:] if cells.n_unique() > _FEW_VALUES]
    orders = permutations(cells.name for cells in ids) if len(ids) == 2 else ()
    return [{"user": user, "item": item, "time": time} for user, item in orders]


def _unknown_time_error(table: RawTable, times: Sequence[str], options: DataOptions) -> InputError:
    """The error for columns that could be the time, none of which has a usual name."""
    rows = [tidied(cells, options.missing) for cells in table.first_rows(times)]
    likely = [c.name for c in rows if looks_like_times(c)]
    likely = likely or [c.name for c in rows if table.header and are_numbers(c)]
    names = " or ".join(f"column {reference_to(table, column)!r}" for column in likely or times)
    cause = (
        f"{table.name} has no column with a usual name for the time, but {names} could be it. "
        "With --time none, file order is the order."
    )
    if likely and not any(map(looks_like_times, rows)):
        likely.append(NONE)
    if parts := calendar_columns(table.columns, of_the_event=False):
        likely = [PLUS.join(parts), *(column for column in likely if column not in parts)]
        likely.sort(key=lambda column: column not in _time_like(table, times))
        if _may_be_weekdays(table, parts):
            cause += f" {parts[2]!r} is never above 7: leave it out if it is the weekday."
            likely.insert(0, PLUS.join(parts[:2]))
    choices = [{"time": column} for column in likely]
    return _choice_error(table, options, cause, choices, "Give --time a column, or none.")


def _choice_error(
    table: RawTable, options: DataOptions, cause: str, choices: Sequence[Choice], remedy: str = ""
) -> InputError:
    """The error that offers those choices which settle every role, or else says the `remedy`.

    A choice that leads to a further doubt is offered together with each answer to that.
    """
    complete: list[list[str]] = []
    for choice in choices[: _MOST_CHOICES + 1]:
        keys = {k: c if c == NONE else reference_to(table, c) for k, c in choice.items()}
        flags = [
            word
            for key, value in keys.items()
            for word in (
                (f"--{key}", str(value)) if key in REQUIRED else ("--set", f"data.{key}={value}")
            )
        ]
        try:
            find_roles(table, options.model_copy(update=keys))
            complete.append(flags)
        except ChoiceError as further:
            complete += [[*flags, *more] for more in further.choices]
        except InputError:
            continue
    if not complete:
        remedy = remedy or "Name the columns with --user, --item and --time."
        return InputError(f"{cause} {remedy} Its first rows are:\n{_preview(table)}")
    shown = f"Its first rows are:\n{_preview(table)}"
    return ChoiceError(f"{cause} Choose what fits it:", complete[: _MOST_CHOICES + 1], shown)


def _preview(table: RawTable) -> str:
    """The header and first three rows, aligned for a message."""
    columns = table.columns[:_SHOWN_COLUMNS]
    rows = [[reference_to(table, c) for c in columns], *table.first_rows(columns).head(3).rows()]
    cells = [[repr("" if cell is None else str(cell)[:24])[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
