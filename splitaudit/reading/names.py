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
        "event eventtype eventname actiontype behaviortype behaviourtype interactiontype",
        "action behavior behaviour",
    ],
    "session": [_SESSION],
}
_GROUPS = {role: [set(group.split()) for group in groups] for role, groups in _NAMES.items()}


def candidates(role: str, columns: tuple[str, ...] | list[str]) -> list[str]:
    """The columns with the best names for a role."""
    keys = [key_of(column) for column in columns]
    for group in _GROUPS[role]:
        if found := [column for column, key in zip(columns, keys, strict=True) if key in group]:
            return found
    return []
