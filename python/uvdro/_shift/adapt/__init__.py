"""Updating a fitted model from a new batch: its mix from the features, the rest from outcomes."""

from uvdro._shift.adapt.change import Change
from uvdro._shift.adapt.correction import Correction
from uvdro._shift.adapt.drift import FeatureShift
from uvdro._shift.adapt.run import Reference, adapt

__all__ = ["Change", "Correction", "FeatureShift", "Reference", "adapt"]
