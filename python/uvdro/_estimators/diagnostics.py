"""Warnings about fits that ran, but that the user should not take at face value."""

import math

from uvdro._solver.training.exact import Solution
from uvdro._solver.training.settings import Settings
from uvdro._utils.messages import CollapseWarning, RobustnessWarning, UnconvergedWarning, arg, warn

_NEARLY_ERM = 0.25  # lipschitz * feature_weight: how far typical rows' weights can differ


def warn_if_nearly_erm(settings: Settings) -> None:
    """For a fit without annotations."""
    freedom = settings.lipschitz * settings.feature_weight if settings.uses_distances else math.inf
    if freedom == 0 or (settings.normalize_distances and freedom < _NEARLY_ERM):
        warn(
            f"No annotations were given, and with {arg.lipschitz} * {arg.feature_weight} = "
            f"{freedom:g} the fit is nearly ERM. Pass {arg.annotations}, raise "
            f"{arg.feature_weight} for covariate-shift DRO, or set {arg.lipschitz:0} to ask "
            "for ERM.",
            RobustnessWarning,
        )


def warn_unconverged(solution: Solution, settings: Settings) -> None:
    if math.isinf(solution.gap) and settings.l2 == 0:
        advice = (
            f"No lower bound was found. With {arg.l2:0}, a classifier has no optimum if a class is "
            f"separable, and nearly collinear features defeat the proof. Set {arg.l2} > 0."
        )
    elif settings.solver == "adagrad":
        advice = f"Use {arg.solver:'exact'}, or tune {arg.learning_rate} and raise {arg.max_iter}."
    elif solution.n_iter >= settings.max_iter:
        advice = f"Raise {arg.max_iter} or {arg.tol}."
    else:
        advice = f"Rounding error limits it: raise {arg.tol} or {arg.l2}, or scale {arg.X}."
    warn(
        f"The fit stopped after {solution.n_iter} steps at a relative duality gap of "
        f"{solution.gap:.1e}, above {arg.tol:{settings.tol:g}}. {advice}",
        UnconvergedWarning,
    )


def warn_collapsed(settings: Settings) -> None:
    knobs = {arg.lipschitz: settings.lipschitz, arg.l2: settings.l2}
    advice = "The features say nothing linear about the target."
    if lower := " or ".join(f"{knob} (now {value:g})" for knob, value in knobs.items() if value):
        advice = f"Unless the features say nothing about the target, lower {lower}."
    warn(
        "The fit collapsed to the constant predictor: a model without features does as well. "
        f"{advice}",
        CollapseWarning,
    )
