"""One self-contained HTML page. All text is escaped here, and nowhere else."""

import base64
import io
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from uvdro._results.formatting import format_table
from uvdro._utils.atomic import write_atomically
from uvdro._utils.optional import require
from uvdro._version import __version__

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2024; background: #fff;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; line-height: 1.2 }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #d8dce0 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; margin: 0.5rem 0; font-size: 0.9rem;
        font-variant-numeric: tabular-nums }
th, td { padding: 0.3rem 0.55rem; border-bottom: 1px solid #e6e8eb; vertical-align: top;
         text-align: left; overflow-wrap: break-word }
td[style] { white-space: pre-line; text-wrap: nowrap }  /* numbers, which tabulate aligns */
figure { margin: 1.2rem 0 }
img { max-width: 100% }
figcaption, footer { color: #565e66; font-size: 0.9rem }
footer { margin-top: 2.5rem }
"""


def require_plots() -> Any:
    """Matplotlib's figures, which need no display. Call it early, to fail before a long fit."""
    return require("matplotlib.figure", extra="cli", purpose="--report")


class Page:
    """A page built from top to bottom."""

    def __init__(self, title: str) -> None:
        self._title = escape(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def bullets(self, items: Iterable[str]) -> None:
        self._parts += ["<ul>", *(f"<li>{escape(item)}</li>" for item in items), "</ul>"]

    def table(self, rows: Sequence[Sequence[str]], *, words: Collection[int] = (0,)) -> None:
        """The first row is the header. The columns in `words` hold text, the others numbers."""
        table = format_table(rows, words=words, style="html")
        self._parts.append(f'<div class="scroll">{table}</div>')

    def plot(self, draw: Callable[[Any], object], caption: str, *, height: float = 3.6) -> None:
        """Embed what `draw` puts on an axes."""
        figure, image = require_plots().Figure((7, height), layout="constrained"), io.BytesIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show those labels
            draw(figure.subplots())
            figure.savefig(image, format="png", dpi=160)
        source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        self._parts.append(
            f'<figure><img src="{source}" width="700" alt="{escape(caption)}">'
            f"<figcaption>{escape(caption)}</figcaption></figure>"
        )

    def write(self, path: Path) -> None:
        lines = [
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>\n</head>\n<body>",
            *self._parts,
            f"<footer>Made by uvdro {__version__}.</footer>\n</body>\n</html>\n",
        ]
        write_atomically(path, "\n".join(lines))
