"""What a column's name suggests. The patterns are for lower-case words, as in "customer id"."""

import re

from uvdro._io.tables.cells import fold

_PERSON = "user|case|customer|client|patient|person|participant|student|subject|member|employee"
_PLACE = "site|store|branch|region|district|county|precinct|ward"
_NOT_ID = r"bid|mid|kid|grid|\w*(paid|acid|lipid|fluid|liquid|solid|valid|humid|steroid)"
_ID = rf"(.* )?(id|uuid|guid)|index|unnamed \d+|index level \d+|({_PERSON})id"
ID_OF = "(id|uuid) .*"  # if it has many values
LIKE_ID = rf"(.* )?(?!({_NOT_ID})$)\w+id|({_PERSON}) ?(no|nr|num|number|code|key)?"  # whole ones
SERIAL = (  # if they are all different, too
    r"(.* )?(no|nr|num|number|code|key|ref|serial|phone|idx|#)|column1|level \d"
    r"|(record|row|order|account|invoice|obs|sr|s)(no|nr|num|names)?"
)
CODE = rf"(.* )?(zip ?5?|zcta|(zip|post|postal)?code|postal|plz|fips)|({_PLACE})( no| number)?"
QUANTITY = "(.* )?(year|rank|ranking|age|day|week|month|time|position|place)s?( .*)?"
PERSONAL = "(.* )?(name|address|phone)"


def suggests(pattern: str, name: str) -> bool:
    words = re.findall(r"[^\W_]+|#", fold(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)))
    return re.fullmatch(pattern, " ".join(words)) is not None


def is_id_name(name: str) -> bool:
    return suggests(_ID, name)
