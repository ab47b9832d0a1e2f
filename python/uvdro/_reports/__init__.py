"""Self-contained HTML pages, one module a report."""
