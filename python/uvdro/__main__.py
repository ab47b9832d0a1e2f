"""``python -m uvdro`` is the ``uvdro`` command."""

from uvdro._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
