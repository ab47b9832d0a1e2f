"""What moved in an estimator's inputs, told in the names and units of the file."""

import re
from collections.abc import Sequence

from uvdro._io.features.kinds import CategoryFeature, DateFeature, Feature, NumberFeature
from uvdro._shift.adapt import FeatureShift

_INPUT = re.compile(r"x(\d+)(=?)(.*)")  # as in "x3", "x3=1" or "x3 is blank"


def in_file_terms(
    shift: FeatureShift, features: Sequence[Feature], units: Sequence[tuple[float, float]]
) -> FeatureShift:
    """`units` has a center and a scale for each input."""
    if (match := _INPUT.fullmatch(shift.name)) is None:
        return shift
    place, is_category, rest = int(match[1]), match[2], match[3]
    feature, name = [(feature, name) for feature in features for name in feature.inputs][place]
    if isinstance(feature, CategoryFeature) and is_category and rest.isdecimal():
        rest = feature.categories[int(rest)] or "(blank)"
    if is_category or rest:
        return shift._replace(name=f"{name}{is_category}{rest}")
    center, scale = units[place]
    training, new, low, high = (
        float(f"{center + scale * value:.12g}")
        if abs(center + scale * value) > 1e-12 * scale
        else 0.0
        for value in (shift.training, shift.new, shift.low, shift.high)
    )
    if isinstance(feature, NumberFeature) and feature.bounds and name == feature.column:
        low, high = feature.bounds  # which were rounded in the file's units
    elif isinstance(feature, DateFeature) and name == feature.inputs[0]:
        name = f"{name} (days since 1970)"
    return shift._replace(name=name, training=training, new=new, low=low, high=high)
