"""Finding the groups on which a model fails: search half of the rows, and confirm on the others."""

from uvdro._diagnose.findings import Finding
from uvdro._diagnose.result import Diagnosis
from uvdro._diagnose.run import diagnose, failing_groups

__all__ = ["Diagnosis", "Finding", "diagnose", "failing_groups"]
