"""Telling a column that identifies its rows from one that describes them."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from uvdro._inputs.words import fold_case
from uvdro._utils.typing import FloatArray

# What a name suggests. These match its words in lower case, as in "customer id".
_PERSON = "user|case|customer|client|patient|person|participant|respondent|student|subject|member"
_NOT_ID = r"bid|mid|kid|grid|\w*(paid|acid|lipid|fluid|liquid|solid|valid|humid|steroid)"
_ID = rf"(.* )?(id|uuid|guid)|index|unnamed \d+|index level \d+|({_PERSON})id"
_KEY = rf"(.* )?((uu)?id .*|(?!({_NOT_ID})$)\w+id)|({_PERSON}|employee) ?(no|nr|num|number|key)?"
_CONTACT = rf"id .*|((full|first|last|sur|{_PERSON}) ?)?name|(.* )?(address|e ?mail|phone|ssn)"
_SERIAL = (
    r"(.* )?(no|nr|num|number|\w*code|key|ref|serial|\w*phone|ssn|mrn|sku|idx|#)|column1|level \d"
    r"|(record|row|order|account|invoice|ticket|cust|obs|sr|s) ?(no|nr|num|names)?"
)
_QUANTITY = "(.* )?(year|rank|ranking|age|day|week|month|time|position|place)s?( .*)?"
_EMAIL = re.compile(r"[^@ ]+@[^@ ]+\.\w+")
_PLACE = "site|store|branch|region|district|county|precinct|ward|hospital|clinic|school|dept"
_CODE = (
    r"(.* )?(zip ?5?|zcta|(zip|post|postal|pin)?code|postal|plz|cep|fips|naics|icd ?\d*)"
    rf"|({_PLACE})( no| number)?"
)


def suggests(pattern: str, name: str) -> bool:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])|(?<=ID)(?=[A-Z][a-z])", " ", name)
    return re.fullmatch(pattern, " ".join(re.findall(r"[^\W_]+|#", fold_case(spaced)))) is not None


def is_id_name(name: str) -> bool:
    return suggests(_ID, name)


def is_code_name(name: str) -> bool:
    """Whether its numbers would name places or kinds, as postal codes do."""
    return suggests(_CODE, name)


def are_text_ids(name: str, sample: Sequence[str]) -> bool:
    """Keys with a digit under the name of a key, or ways to reach a person."""
    key = r"\S*\d\S*" if suggests(_KEY, name) else _EMAIL
    n_keys = sum(bool(re.fullmatch(key, cell)) for cell in sample)
    return 2 * n_keys > len(sample) or suggests(_CONTACT, name)


def id_sign(name: str, values: FloatArray) -> Literal["name", "count", "length"] | None:
    """What marks whole numbers as ids: their name, that they count the rows, or only their size."""
    known = np.unique(values[np.isfinite(values)])
    if not len(known) or known[0] < 0 or (known % 1).any():
        return None
    are_distinct = len(known) == len(values)
    if is_id_name(name) or suggests(_KEY, name) or (are_distinct and suggests(_SERIAL, name)):
        return "name"
    if not are_distinct or 1600 < known[0] < known[-1] < 2200 or suggests(_QUANTITY, name):
        return None
    if np.ptp(known) < len(values):
        return "count"
    return "length" if 1e6 < known[0] < known[-1] < 10 * known[0] else None
