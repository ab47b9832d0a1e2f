"""The library's messages name Python arguments; on the command line those are options."""

import re

_PHRASES = {
    "fit(X, y, annotations=...)": "--text, --category, --numeric or --notes",
    "float('inf')": "inf",
    "use embedder=None": "drop --embedder",
    "overwrite=True (--overwrite)": "--overwrite",
    "note_columns (--text)": "--text",
    "noise_covariance": "--noise-variance",
    "sample_weight": "--weight",
    "noise from repeats": "noise from --repeat",
    "noise from reliability": "noise from --reliability",
    "pair must": "--pair must",
    "groups has": "--group has",
    "X says nothing": "the features say nothing",
    "about y": "about the target",
    "value in y": "value in the target",
    "Rescale y": "Rescale the target",
    "scale X": "check the features",
}
_SAME_NAME = (
    "alpha|lipschitz|feature_weight|l2|tol|max_iter|learning_rate|eta|lipschitz_grid|l2_grid"
    "|max_noise_share|n_resamples|confidence_level"
    "|(?:solver|embedder|backend|text_columns|replicate_distance)(?==)"
)
_MENTION = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)"""  # the user's own text, which stays as it is
    r"|(?<![\w./\\-])(?:"  # and so does a part of a file's name
    rf"(?P<phrase>{'|'.join(map(re.escape, _PHRASES))})(?!\w)"
    rf"|(?P<name>{_SAME_NAME})(?:(?P<equals>=)|(?![\w/\\-]|\.\w)))"
)


def with_options(message: object) -> str:
    """Turn "raise max_iter" into "raise --max-iter", and "l2=0" into "--l2 0"."""

    def reword(match: re.Match[str]) -> str:
        if match["name"]:
            return "--" + match["name"].replace("_", "-") + (" " if match["equals"] else "")
        return _PHRASES.get(match["phrase"], match[0])

    return _MENTION.sub(reword, str(message))
