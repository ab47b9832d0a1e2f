"""Table models and sheets."""

from typing import Any

MOVED: dict[str, str] = {
    "uvdro._table_model": "uvdro._io.table_model",
    "uvdro._tables": "uvdro._io.tables",
    "uvdro._tables._features": "uvdro._io.tables.features",
    "uvdro.sheets._answers": "uvdro._io.sheets.answers",
}
UPGRADES: dict[str, Any] = {}
