"""What a fitted model guards against, and whether the annotations helped.

The tables are pandas data frames, and need the ``pandas`` extra.
"""

from uvdro.explain._rows import effective_size, worst_case_rows
from uvdro.explain._shuffle import ShuffleTest, shuffle_test
from uvdro.explain._terms import overrepresented, predictive_words

__all__ = [
    "ShuffleTest",
    "effective_size",
    "overrepresented",
    "predictive_words",
    "shuffle_test",
    "worst_case_rows",
]
