"""A summary as text, Markdown or HTML. All text is escaped here, and nowhere else."""

import base64
import io
import textwrap
import warnings
from collections.abc import Iterable
from html import escape
from importlib.util import find_spec

from uvdro._results.axes import WIDTH
from uvdro._results.formatting import format_table
from uvdro._results.summary import Block, Figure, Summary, TextTable
from uvdro._version import __version__

SIGNATURE = "<footer>Made by uvdro"

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_PAGE_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2024; background: #fff;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
footer { margin-top: 2.5rem; font-size: 0.9rem; opacity: 0.7 }
"""
_STYLE = """
.uvdro { overflow-wrap: anywhere }
.uvdro h1 { font-size: 1.7rem; line-height: 1.2 }
.uvdro h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #8884 }
.uvdro .lead { font-size: 1.15rem; font-weight: 600 }
.uvdro .scroll { overflow-x: auto }
.uvdro table { border-collapse: collapse; margin: 0.5rem 0; font-size: 0.9rem;
               font-variant-numeric: tabular-nums }
.uvdro th, .uvdro td { padding: 0.3rem 0.55rem; border-bottom: 1px solid #8883; vertical-align: top;
                       text-align: left; overflow-wrap: break-word }
.uvdro td[style] { white-space: pre-line; text-wrap: nowrap }  /* numbers, which tabulate aligns */
.uvdro figure { margin: 1.2rem 0 }
.uvdro img { max-width: 100% }
.uvdro figcaption { font-size: 0.9rem; opacity: 0.7 }
"""


def wrap(sentences: Iterable[str]) -> str:
    return "\n".join(
        textwrap.fill(sentence, 100, subsequent_indent="  ", break_on_hyphens=False)
        for sentence in sentences
    )


def as_text(summary: Summary) -> str:
    parts = [wrap(summary.findings)]
    for heading, blocks, is_detail in summary.sections:
        texts = [_text(block) for block in blocks if block and not isinstance(block, Figure)]
        if texts and not is_detail:
            parts.append(f"{heading}\n" * bool(heading) + "\n\n".join(texts))
    return "\n\n".join(filter(None, parts))


def _text(block: str | list[str] | TextTable) -> str:
    if isinstance(block, TextTable):
        return format_table(block.rows, words=block.words)
    return wrap([block] if isinstance(block, str) else block)


def as_markdown(summary: Summary) -> str:
    """For text of our own, which needs no escaping."""
    parts = [f"# {summary.title}", *summary.findings]
    for heading, blocks, _ in summary.sections:
        parts += [f"## {heading}", *(_markdown(b) for b in blocks if not isinstance(b, Figure))]
    return "\n\n".join(filter(None, parts))


def _markdown(block: str | list[str] | TextTable) -> str:
    if isinstance(block, TextTable):
        return format_table(block.rows, words=block.words, style="pipe")
    return block if isinstance(block, str) else "\n".join(f"- {item}" for item in block)


def as_fragment(summary: Summary) -> str:
    """For a notebook. Plots are left out if matplotlib is not installed."""
    lead, *others = summary.findings or [""]
    parts = [f"<h1>{escape(summary.title)}</h1>", f'<p class="lead">{escape(lead)}</p>']
    parts += [_html(others)] if others else []
    for heading, blocks, _ in summary.sections:
        if shown := [html for block in blocks if block and (html := _html(block))]:
            parts += [f"<h2>{escape(heading)}</h2>" * bool(heading), *shown]
    return "\n".join([f"<style>{_STYLE}</style>", '<div class="uvdro">', *parts, "</div>"])


def as_page(summary: Summary) -> str:
    """One self-contained file, which runs no script and fetches nothing."""
    lines = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(summary.title)}</title>\n<style>{_PAGE_STYLE}</style>\n</head>\n<body>",
        as_fragment(summary),
        f"{SIGNATURE} {__version__}.</footer>\n</body>\n</html>\n",
    ]
    return "\n".join(lines)


def _html(block: Block) -> str:
    if isinstance(block, str):
        return f"<p>{escape(block)}</p>"
    if isinstance(block, list):
        return "\n".join(["<ul>", *(f"<li>{escape(item)}</li>" for item in block), "</ul>"])
    if isinstance(block, TextTable):
        table = format_table(block.rows, words=block.words, style="html")
        return f'<div class="scroll">{table}</div>'
    return _image(block) if find_spec("matplotlib") else ""


def _image(figure: Figure) -> str:
    from matplotlib.figure import Figure as Canvas  # which needs no display

    canvas, image = Canvas((WIDTH, figure.height), layout="constrained"), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show those labels
        figure.draw(canvas.subplots())
        canvas.savefig(image, format="png", dpi=160)
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return (
        f'<figure><img src="{source}" width="700" alt="{escape(figure.caption)}">'
        f"<figcaption>{escape(figure.caption)}</figcaption></figure>"
    )
