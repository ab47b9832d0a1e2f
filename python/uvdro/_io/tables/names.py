"""What a column's name suggests. Each pattern matches the name as `words_of` spells it."""

import re

from uvdro._io.tables.cells import fold

_ENTITY = "user|case|customer|client|patient|person|participant|student|subject|member|employee"
_ID = re.compile(rf"(.* )?(id|uuid|guid)|index|unnamed \d+|index level \d+|({_ENTITY})id")
# These name an id only above whole numbers that are many, or all different.
LIKE_ID = re.compile(
    r"(id|uuid) .*|(.* )?(?!(bid|mid|kid|grid|\w*(paid|acid|lipid|fluid|liquid|solid|valid))$)\w+id"
    rf"|({_ENTITY})( ?(no|nr|num|number|code|key))?"
)
SERIAL = re.compile(
    r"(.* )?(no|nr|num|number|code|key|ref|serial|phone|idx|#)|column1|x|"
    r"(record|row|order|account|invoice|obs|sr|s)(no|nr|num|names)?|level \d"
)
CODE = re.compile(r"(.* )?(zip|zipcode|zip ?5|post(al)? ?code|postal|plz|fips|code)|code postal")
PERSONAL = re.compile("(.* )?(name|address)")
QUANTITY = re.compile(r"(.* )?(year|rank|ranking|age|day|week|month|time|position|place)s?( .*)?")


def words_of(name: str) -> str:
    """As in "customer id" for CustomerID."""
    return " ".join(re.findall(r"[^\W_]+|#", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


def is_id_name(name: str) -> bool:
    return _ID.fullmatch(words_of(name)) is not None
