"""What a result has to say, with nothing of how it is shown."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

from uvdro._results.axes import plot_bars


class TextTable(NamedTuple):
    rows: Sequence[Sequence[str]]  # the header, then the body
    words: Collection[int] = (0,)  # the columns that hold text; the others hold numbers


class Figure(NamedTuple):
    kind: str  # what `plot` calls it
    draw: Callable[[Any], object]  # on a matplotlib Axes
    caption: str
    height: float = 3.6  # inches

    @classmethod
    def of_bars(
        cls, kind: str, caption: str, axis: str, labels: Sequence[str], *bars: Any, **style: Any
    ) -> "Figure":
        """The rest is for `plot_bars`."""

        def draw(ax: Any) -> None:
            plot_bars(ax, labels, *bars, **style)
            ax.set_xlabel(axis)

        return cls(kind, draw, caption, 1.2 + 0.45 * len(labels))


Block: TypeAlias = str | list[str] | TextTable | Figure  # a paragraph, a list, a table or a plot


class Section(NamedTuple):
    heading: str
    blocks: Sequence[Block]
    is_detail: bool = False  # for the page, but too much for a terminal


@dataclass(frozen=True)
class Summary:
    title: str  # of the page
    findings: Sequence[str]  # sentences, the most important first
    sections: Sequence[Section] = ()
    values: Mapping[str, Any] = field(default_factory=dict)  # for JSON
    # For JSON and pandas: rows as dicts, dataclasses or named tuples, which are read at most once.
    frames: Mapping[str, Iterable[Any]] = field(default_factory=dict)

    def holding(self, values: Mapping[str, Any], **frames: Iterable[Any]) -> Self:
        return replace(self, values={**self.values, **values}, frames={**self.frames, **frames})

    @property
    def figures(self) -> dict[str, Figure]:
        blocks = (block for section in self.sections for block in section.blocks)
        return {block.kind: block for block in blocks if isinstance(block, Figure)}
