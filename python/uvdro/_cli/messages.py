"""The library's messages mention Python arguments; on the command line those are options."""

from collections.abc import Container

from uvdro._utils.messages import Message, as_python

_NOT_ALIKE = {
    "X": "the features",
    "y": "the target",
    "annotations": "--text, --category, --numeric or --notes",
    "clusters": "--cluster",
    "cv": "--folds",
    "estimator": "--model",
    "groups": "--group",
    "id_column": "--id",
    "noise_covariance": "--noise-variance",
    "note_columns": "--text",
    "pos_label": "--positive",
    "random_state": "--seed",
    "repeats": "--repeat",
    "sample_weight": "--weight",
}


def with_options(message: object, options: Container[str]) -> str:
    """Word "raise max_iter" as "raise --max-iter", and "l2=0" as "--l2 0".

    `options` holds the command's own, by their argparse names.
    """

    def spell(argument: str, value: str) -> str:
        if argument not in options and argument not in _NOT_ALIKE:
            return as_python(argument, value)
        option = _NOT_ALIKE.get(argument, "--" + argument.replace("_", "-"))
        if value == "None":
            return f"no {option}"
        return option if value in ("", "True") else f"{option} {value}"

    return message.worded(spell) if isinstance(message, Message) else str(message)
