"""What an experiment found, and the files that hold it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from uvdro._io.tables import write_csv
from uvdro._reproduce.run import Record
from uvdro._results.formatting import format_table
from uvdro._results.intervals import mean_and_margin
from uvdro._utils.atomic import write_atomically


@dataclass(frozen=True, slots=True)
class Mean:
    """A mean over seeds, and the half-width of its 95% t interval."""

    value: float
    margin: float
    decimals: int

    @classmethod
    def of(cls, samples: ArrayLike, decimals: int) -> Self:
        mean, margin = mean_and_margin(np.asarray(samples, dtype=np.float64))
        return cls(float(mean), float(margin), decimals)

    def __str__(self) -> str:
        return f"{self.value:z.{self.decimals}f} ± {self.margin:.{self.decimals}f}"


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
    return {"mean": cell.value, "low": cell.value - cell.margin, "high": cell.value + cell.margin}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Report:
    """`figures` maps a file's stem to a function that draws on an empty matplotlib figure."""

    title: str
    protocol: Sequence[str]
    departures: Sequence[str]
    tables: Sequence[ResultTable]
    figures: Mapping[str, Callable[[Any], None]]
    fits: Sequence[Record] = field(default=(), repr=False)

    def to_dict(self) -> Record:
        return {
            "title": self.title,
            "protocol": list(self.protocol),
            "departures": list(self.departures),
            "tables": {table.title: table.to_dict() for table in self.tables},
        }

    def to_markdown(self) -> str:
        blocks = [f"# {self.title}", *self.protocol, "## Departures from the paper"]
        blocks.append("\n".join(f"- {departure}" for departure in self.departures))
        for table in self.tables:
            blocks += [f"## {table.title}", format_table(table.lines(), style="pipe"), table.note]
        blocks += ["## Figures", *(f"![{name}]({name}.png)" for name in self.figures)]
        return "\n\n".join(filter(None, blocks)) + "\n"

    def write(self, folder: Path, new_figure: Callable[..., Any]) -> list[Path]:
        """Write the tables, every fit's scores and the figures, and return their paths."""
        paths = [folder / "report.md", folder / "results.json"]
        write_atomically(paths[0], self.to_markdown())
        write_atomically(paths[1], json.dumps(self.to_dict(), indent=2) + "\n")
        if self.fits:
            paths.append(folder / "fits.csv")
            write_csv(paths[-1], {name: [fit[name] for fit in self.fits] for name in self.fits[0]})
        for name, draw in self.figures.items():
            figure = new_figure(layout="constrained", dpi=110)
            draw(figure)
            paths.append(folder / f"{name}.png")
            figure.savefig(paths[-1])
        return paths
