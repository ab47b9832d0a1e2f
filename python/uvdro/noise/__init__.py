"""Loss gaps between groups, and how much of them is due to noise in the features."""

from uvdro.noise._audit import audit
from uvdro.noise._audit_result import Audit

__all__ = ["Audit", "audit"]
