"""Ctrl-C while the ``uvdro`` command is still importing NumPy, SciPy and scikit-learn.

The package imports this first. In any other program it does nothing.
"""

import os
import signal
import sys
from pathlib import Path


def _stop(*_: object) -> None:
    # Nothing has been written yet, and an extension that is loading would turn an exception into
    # an ImportError.
    os.write(2, b"uvdro: error: interrupted\n")
    os._exit(130)


def finish_startup() -> None:
    """Let Ctrl-C raise KeyboardInterrupt again."""
    if signal.getsignal(signal.SIGINT) is _stop:
        signal.signal(signal.SIGINT, signal.default_int_handler)


_program = sys.orig_argv[-len(sys.argv) :][:1]  # the script, or the module after -m
if [Path(name).name.removesuffix(".exe") for name in _program] == ["uvdro"] and signal.getsignal(
    signal.SIGINT
) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _stop)
