"""What an experiment found, and the files that hold it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from uvdro._io.tables import write_csv
from uvdro._reproduce.run import Record
from uvdro._results import Estimate, Result, Section, Summary, TextTable
from uvdro._results.intervals import Limits
from uvdro._results.render import as_markdown
from uvdro._utils.atomic import write_atomically


class Mean(NamedTuple):
    """A mean over seeds, with its 95% t interval."""

    estimate: Estimate
    decimals: int

    @classmethod
    def of(cls, samples: ArrayLike, decimals: int) -> "Mean":
        return cls(Limits.of_repeats(np.reshape(samples, (-1, 1))).estimates()[0], decimals)

    def __str__(self) -> str:
        value, _, high = self.estimate
        return f"{value:z.{self.decimals}f} ± {high - value:.{self.decimals}f}"


Cell: TypeAlias = str | Mean


@dataclass(frozen=True, slots=True)
class ResultTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def lines(self) -> list[list[str]]:
        return [[str(cell) for cell in row] for row in [self.header, *self.rows]]

    def to_dict(self) -> Record:
        rows = [dict(zip(self.header, map(_plain, row), strict=True)) for row in self.rows]
        return {"note": self.note, "rows": rows}


def _plain(cell: Cell) -> Any:
    if isinstance(cell, str):
        return cell or None
    return dict(zip(("mean", "low", "high"), cell.estimate, strict=True))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report(Result):
    """`figures` maps a file's stem to a function that draws on an empty matplotlib figure."""

    title: str
    protocol: Sequence[str]
    departures: Sequence[str]
    tables: Sequence[ResultTable]
    figures: Mapping[str, Callable[[Any], None]]
    fits: Sequence[Record] = ()

    def _summarize(self) -> Summary:
        sections = [Section("Departures from the paper", [list(self.departures)])]
        sections += [Section(t.title, [TextTable(t.lines()), t.note]) for t in self.tables]
        values = {name: getattr(self, name) for name in ("title", "protocol", "departures")}
        values["tables"] = {table.title: table.to_dict() for table in self.tables}
        return Summary(self.title, self.protocol, sections, values)

    def write(self, folder: Path, new_figure: Callable[..., Any]) -> list[Path]:
        """Write the tables, every fit's scores and the figures, and return their paths."""
        paths = [folder / "report.md", folder / "results.json"]
        links = "".join(f"\n![{name}]({name}.png)\n" for name in self.figures)
        write_atomically(paths[0], f"{as_markdown(self._summarize())}\n\n## Figures\n{links}")
        write_atomically(paths[1], self.to_json() + "\n")
        if self.fits:
            paths.append(folder / "fits.csv")
            write_csv(paths[-1], {name: [fit[name] for fit in self.fits] for name in self.fits[0]})
        for name, draw in self.figures.items():
            figure = new_figure(layout="constrained", dpi=110)
            draw(figure)
            paths.append(folder / f"{name}.png")
            figure.savefig(paths[-1])
        return paths
