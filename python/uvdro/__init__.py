"""Find where a model fails, guard against that group's growth, and adapt when new data comes."""

import lazy_loader as _lazy_loader

from uvdro._migrations import keep_old_pickles_loading as _keep_old_pickles_loading
from uvdro._version import __version__ as __version__

_keep_old_pickles_loading()

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, _names = _lazy_loader.attach_stub(__name__, __file__)
_SUBMODULES = {
    "datasets",
    "explain",
    "model_selection",
    "noise",
    "plot",
    "sheets",
    "theory",
    "torch",
}
__all__ = [name for name in _names if name not in {*_SUBMODULES, "__version__"}]
