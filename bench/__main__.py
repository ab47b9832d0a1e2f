"""Time uvdro beside its peers, check every answer, and write JSON, Markdown and a plot.

  python -m bench                    everything; set UVDRO_DATA for the MNIST and police rows
  python -m bench --quick            small sizes and no data files
  python -m bench risk 'hard-fit-*'  some rows; see --list
  python -m bench --baseline DIR     also time the version that pip install --target put in DIR
  python -m bench --manual           the rows of docs/performance.md, and rewrite its figures
  python -m bench --resume           go on after an interruption
  python -m bench --compare OLD NEW  flag regressions between two results.json

The peers come from: pip install ".[bench]" && pip install --no-deps dro
The exit status is 1 after a wrong answer, a crash, a time-out or a regression.
"""

import argparse
import signal
import sys
from pathlib import Path

from bench import manual, report
from bench.compare import compare
from bench.jobs import Job, describe_build, measure
from bench.results import Results, current_revision, describe_hardware, installed_versions
from bench.rows import BASELINE, Row, all_rows, select

REPEAT_SECONDS = 1.0


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        if options.compare:
            old, new = map(Results.load, options.compare)
            text, regressed = compare(old, new, threshold=options.threshold)
            print(text)
            return int(regressed)
        if options.manual and options.quick:
            raise ValueError("--quick says little about speed, so it cannot write the manual.")
        patterns = options.rows or (manual.patterns() if options.manual else [])
        rows = select(all_rows(quick=options.quick, baseline=options.baseline), patterns)
        if options.list:
            print("\n".join(f"{row.name:28}{row.title}" for row in rows))
            return 0
        results = _open_results(options)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    try:
        _run(rows, results, options)
    except KeyboardInterrupt:
        print("\nInterrupted. Repeat the command with --resume to go on.", file=sys.stderr)
        return 130
    status = _finish(rows, results, options.output)
    if options.manual:
        for marker in manual.rewrite(results, options.output / "scaling.png"):
            print(f"The manual keeps its old figures for: {marker}", file=sys.stderr)
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row's name, a pattern, or a prefix such as hard")
    add("--list", action="store_true", help="show the rows and stop")
    add("--quick", action="store_true", help="small sizes, one run each, targets not judged")
    add("--no-peers", action="store_true", help="time only uvdro, and any baseline")
    add("--baseline", type=_install, metavar="DIR", help="another version, as a peer of each row")
    add("--manual", action="store_true", help="rewrite the figures in docs/performance.md")
    add("--resume", action="store_true", help="keep the good measurements in the output folder")
    add("--output", type=Path, default=Path("build/bench"), metavar="DIR", help="(%(default)s)")
    add("--patience", type=_positive, default=1.0, metavar="X", help="multiplies the time limits")
    add("--compare", type=Path, nargs=2, metavar=("OLD", "NEW"), help="compare two result files")
    add(
        "--threshold",
        type=_positive,
        default=1.25,
        metavar="X",
        help="the growth in time or memory that --compare calls a regression (%(default)s)",
    )
    return parser


def _positive(text: str) -> float:
    if not 0 < (value := float(text)) < float("inf"):
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return value


def _install(text: str) -> str:
    if not (Path(text) / "uvdro" / "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"{text} has no uvdro. Use pip install --target {text}")
    return str(Path(text).resolve())


def _open_results(options: argparse.Namespace) -> Results:
    folder = options.output
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "results.json"
    results = Results(
        options.quick,
        describe_hardware(),
        installed_versions(),
        build=describe_build(),
        baseline=options.baseline,
    )
    if options.resume and path.exists():
        earlier = Results.load(path)
        for setting in ("quick", "hardware", "versions", "build", "baseline"):
            if getattr(earlier, setting) != getattr(results, setting):
                raise ValueError(
                    f"{path} was measured with {setting} = {getattr(earlier, setting)}, so its "
                    "times cannot be mixed with new ones. Drop --resume or change --output."
                )
        results = earlier
    elif path.exists():
        path.replace(folder / "previous.json")
        (folder / "scaling.png").unlink(missing_ok=True)
    if (revision := current_revision()) not in results.revisions:
        results.revisions.append(revision)
    return results


def _run(rows: list[Row], results: Results, options: argparse.Namespace) -> None:
    jobs: dict[str, Job] = {}
    for row in rows:
        peers = [peer for peer in row.peers if peer.label == BASELINE or not options.no_peers]
        for job in (row.ours, *(job for peer in peers for job in peer.jobs.values())):
            jobs.setdefault(job.key, job)
    done = {key for key, m in results.measurements.items() if m.ok and not m.disturbed}
    pending = [job for key, job in jobs.items() if key not in done]
    budget = 0.0 if options.quick else REPEAT_SECONDS
    for position, job in enumerate(pending, start=1):
        print(f"[{position}/{len(pending)}] {job.key}: ", end="", file=sys.stderr, flush=True)
        measurement = measure(job, budget=budget, patience=options.patience)
        results.measurements[job.key] = measurement
        results.save(options.output / "results.json", results.rows())
        print(f"{report.format_time(measurement)}; {measurement.detail}", file=sys.stderr)


def _finish(selected: list[Row], results: Results, folder: Path) -> int:
    """Write the report on every row measured so far, and print it for the selected ones."""
    rows = results.rows()
    (folder / "results.md").write_text(report.markdown(results, rows), encoding="utf-8")
    print(report.markdown(results, selected))
    try:
        report.plot_scaling(results, rows, folder / "scaling.png")
    except ImportError:
        print('The plot needs matplotlib: pip install ".[bench]"', file=sys.stderr)
    faults = dict.fromkeys(fault for row in selected for fault in results.faults(row))
    print(*faults, f"The results are in {folder}.", sep="\n", file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the worker stops too
    sys.exit(main())
