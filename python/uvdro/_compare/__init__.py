"""Whether robust training helped.

`run` reads the `arguments`, and has `folds` predict every row by each model and the `baselines`.
`judging` chooses the groups, `scores` measures each method on them, and `decision` words a verdict.
"""

from uvdro._compare.result import Comparison
from uvdro._compare.run import compare

__all__ = ["Comparison", "compare"]
