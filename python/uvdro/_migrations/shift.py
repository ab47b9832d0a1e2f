"""The ShiftRobust estimators."""

from typing import Any

MOVED: dict[str, str] = {}
UPGRADES: dict[str, Any] = {}
