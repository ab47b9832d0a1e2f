"""Whether robust training helped.

`run` holds out each fold, `methods` and `baselines` predict it, and `grounds` chooses the groups to
judge on. `scores` measures every method on them, and `verdict` words the result.
"""

from uvdro._compare.result import Comparison
from uvdro._compare.run import compare

__all__ = ["Comparison", "compare"]
