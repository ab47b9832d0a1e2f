"""The Markdown tables and the plot."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from bench.jobs import Measurement
from bench.results import Results
from bench.rows import BASELINE, Peer, Row

_COLUMNS = ("Work", "uvdro", "Peak memory", "Beside", "Its time", "Ratio", "Target")
_VERDICTS = {True: ": met", False: ": **missed**", None: ""}


def markdown(results: Results, rows: list[Row]) -> str:
    rows = results.started(rows)
    parts = [
        "# Benchmarks",
        f"{setting(results)} uvdro at {', '.join(results.revisions)}.",
        f"```text\n{results.build}\n```",
        "Two threads unless stated. Each time is the best run after a warm-up, in a process of its "
        "own. Memory is that process's peak, with the interpreter and the inputs.",
    ]
    if results.quick:
        parts.append("**Quick mode:** these sizes check the answers. They say little about speed.")
    if any(measurement.disturbed for measurement in results.measurements.values()):
        parts.append("Times marked (busy machine) are unreliable. `--resume` takes them again.")
    for section in dict.fromkeys(row.section for row in rows):
        lines = (line for row in rows if row.section == section for line in _lines(results, row))
        parts += [f"## {section}", table(_COLUMNS, lines)]
        if speedups := list(_speedups(results, [row for row in rows if row.section == section])):
            mean = _digits(geometric_mean(speedups))
            parts.append(f"The baseline takes {mean}x as long, as a geometric mean.")
        if section == "Scaling" and (growth := list(_tenfold_growth(results, rows))):
            parts.append(table(("Ten times the rows", "Time", "Peak memory"), growth))
    checks = (line for row in rows for line in _check_lines(results, row))
    parts += ["## Answers", table(("Row", "Contender", "Check"), checks)]
    return "\n\n".join(parts) + "\n"


def setting(results: Results) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    return f"{results.hardware}. {versions}."


def figures(results: Results, rows: list[Row]) -> str:
    """The rows' table without the targets."""
    lines = (line[:-1] for row in rows for line in _lines(results, replace(row, max_bytes=None)))
    return table(_COLUMNS[:-1], lines)


def table(header: tuple[str, ...], lines: Iterable[Iterable[str]]) -> str:
    def join(cells: Iterable[str]) -> str:
        return f"| {' | '.join(' '.join(cell.split()).replace('|', '/') for cell in cells)} |"

    return "\n".join([join(header), "|---" * len(header) + "|", *map(join, lines)])


def format_time(measurement: Measurement) -> str:
    if not measurement.ok:
        return measurement.status
    seconds = measurement.seconds
    text = f"{_digits(seconds)} s" if seconds >= 1 else f"{_digits(1e3 * seconds)} ms"
    return f"{text} (busy machine)" if measurement.disturbed else text


def plot_scaling(results: Results, rows: list[Row], path: Path) -> None:
    """Draw time and memory against n, if at least two sizes were measured."""
    scaling = [row for row in rows if row.section == "Scaling"]
    curves = {
        "uvdro, to a certified gap of 1e-4": [(row.ours.n, results.ours(row)) for row in scaling],
        "dense PyTorch, 3,000 steps (extrapolated from 50)": [
            (row.ours.n, results.ratio(row, peer).peer)
            for row in scaling
            for peer in row.peers
            if peer.label.startswith("PyTorch")
        ],
    }
    curves = {label: [(n, m) for n, m in curve if m.ok] for label, curve in curves.items()}
    if max(map(len, curves.values())) < 2:
        return

    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    time_axis, memory_axis = figure.subplots(1, 2, sharex=True)
    for (label, curve), marker in zip(curves.items(), "os", strict=True):
        if curve:
            sizes = [n for n, _ in curve]
            time_axis.loglog(sizes, [m.seconds for _, m in curve], marker=marker, label=label)
            peaks = [(m.peak_bytes or float("nan")) / 1e6 for _, m in curve]
            memory_axis.semilogx(sizes, peaks, marker=marker)
    time_axis.set_ylabel("Time to fit (s)")
    time_axis.yaxis.set_major_formatter("{x:g}")
    memory_axis.set(ylabel="Peak memory of the process (MB)", ylim=(0, None))
    ticks = sorted({n for curve in curves.values() for n, _ in curve})
    for axis in (time_axis, memory_axis):
        axis.set_xlabel("Training rows")
        axis.set_xticks(ticks, [f"{n / 1000:g}k" for n in ticks])
        axis.set_xticks([], minor=True)
        axis.tick_params(which="minor", labelleft=False)
        axis.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(f"20 features, 16-wide embeddings, two threads; {results.hardware}", size=10)
    figure.savefig(path, dpi=130)


def _lines(results: Results, row: Row) -> Iterator[list[str]]:
    ours = results.ours(row)
    memory = f"{ours.peak_bytes / 1e6:,.0f} MB" if ours.peak_bytes else ""
    if row.max_bytes:
        memory += f" (target {row.max_bytes / 1e9:g} GB{_VERDICTS[results.within_memory(row)]})"
    start = [row.title, format_time(ours), memory]
    if not row.peers:
        yield [*start, "", "", "", ""]
    for peer in row.peers:
        ratio = results.ratio(row, peer)
        speed = _speed(peer, ratio.speedup) if ratio.speedup else ""
        if ratio.disagreement:
            speed = "**answers differ**"
        target = _target(peer.target) + _VERDICTS[ratio.met] if peer.target else ""
        yield [*start, ratio.label, format_time(ratio.peer), speed, target]
        start = ["", "", ""]


def _check_lines(results: Results, row: Row) -> Iterator[list[str]]:
    yield [row.name, "uvdro", _check(results.ours(row))]
    for peer in row.peers if row.section != "Hard shapes" else ():
        ratio = results.ratio(row, peer)
        relation = {"equal": "equal to", "above": "no lower than", "below": "no higher than"}
        check = _check(ratio.peer)
        if ratio.speedup and peer.answer:
            check += f"; {ratio.disagreement or f'{relation[peer.answer]} ours'}"
        yield ["", ratio.label, check]


def _check(measurement: Measurement) -> str:
    status = "" if measurement.ok else f"{measurement.status}: "
    return "; warned: ".join([status + measurement.detail, *measurement.warnings])


def _speedups(results: Results, rows: list[Row]) -> Iterator[float]:
    for row in rows:
        for peer in row.peers:
            if peer.label == BASELINE and (speedup := results.ratio(row, peer).speedup):
                yield speedup


def _tenfold_growth(results: Results, rows: list[Row]) -> Iterator[list[str]]:
    by_size = {row.ours.n: results.ours(row) for row in rows if row.section == "Scaling"}
    for n, small in by_size.items():
        if small.ok and (large := by_size.get(10 * n)) and large.ok:
            memory = ""
            if small.peak_bytes and large.peak_bytes:
                memory = f"{_digits(large.peak_bytes / small.peak_bytes)}x"
            yield [f"{n:,} to {10 * n:,}", f"{_digits(large.seconds / small.seconds)}x", memory]


def _speed(peer: Peer, speedup: float) -> str:
    if peer.as_share:
        return f"{speedup:.0%} of its bandwidth"
    return f"{_digits(speedup)}x faster" if speedup >= 1 else f"{_digits(1 / speedup)}x as long"


def _target(speedup: float) -> str:
    if speedup == 1:
        return "no slower"
    return f"{speedup:g}x faster" if speedup > 1 else f"at most {1 / speedup:.3g}x as long"


def _digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
