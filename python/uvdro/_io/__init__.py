"""Files in and out: tables, annotation sheets and saved models."""

from uvdro._utils.moved import keep_importable

keep_importable(
    {
        "uvdro._table_model": "uvdro._io.table_model",
        "uvdro._tables": "uvdro._io.tables",
        "uvdro._tables._features": "uvdro._io.tables.features",
    }
)
