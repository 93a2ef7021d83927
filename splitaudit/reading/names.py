"""The usual names of a log's columns."""

from splitaudit.reading.tables import key_of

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
}
# Names, as `key_of` spells them, for the two halves of a time.
DAY = r"day|date|ymd|^d[st]$"
TIME_OF_DAY = (
    r"(time|(milli)?sec(ond)?s?|ms)(of|in)(the)?day|.*sincemidnight|sec(ond)?s?"
    r"|clock|tod|hms|hhmm(ss)?|hourmin"
)
# The usual event types, in lower case and without punctuation.
EVENT_WORDS = (
    r"^(page|item|product|detail)?(i?pv|view|click|clk|impression|browse|detail|buy|purchase|order"
    r"|transaction|checkout|(add|addto|removefrom)?(cart|basket|wishlist)|fav|favou?rite|collect"
    r"|like|share|play|skip|watch)(item|s|e?d)?$"
)
_GROUPS = {role: [set(group.split()) for group in groups] for role, groups in _NAMES.items()}


def candidates(role: str, columns: tuple[str, ...] | list[str]) -> list[str]:
    """The columns with the best names for a role."""
    keys = [key_of(column) for column in columns]
    if "parentasin" in keys:  # In Amazon's reviews of 2023, `asin` is a colour or size of the item.
        keys = [key if key != "asin" else "" for key in keys]
    for group in _GROUPS[role]:
        if found := [column for column, key in zip(columns, keys, strict=True) if key in group]:
            return found
    return []
