"""``uvdro reproduce``: the papers' tables and figures."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from uvdro._cli.console import Console
from uvdro._cli.parser import Commands, add_command, whole_number
from uvdro._reproduce import EXPERIMENTS, Run
from uvdro._utils.messages import InputError, count
from uvdro._utils.optional import require

_SEEDS, _QUICK_SEEDS = 5, 2
_QUICK_CAVEAT = "This quick run only shows that the experiment works. Do not quote its numbers."


def register(commands: Commands) -> None:
    parser = add_command(commands, "reproduce", run, example="uvdro reproduce medical --quick")
    parser.add_argument(
        "name", choices=list(EXPERIMENTS), metavar="NAME", help=f"one of {', '.join(EXPERIMENTS)}"
    )
    size = parser.add_mutually_exclusive_group()
    for name, purpose in [
        ("quick", "a trial of seconds; all but police work without the real data"),
        ("full", "the paper's sizes, with 3,000 AdaGrad steps; digits takes hours of CPU time"),
    ]:
        size.add_argument(f"--{name}", dest="size", action="store_const", const=name, help=purpose)
    parser.set_defaults(size="default")
    parser.add_argument(
        "--output",
        type=Path,
        metavar="DIR",
        help="for results and checkpoints; run again to resume (default: reproduction/NAME, or "
        "NAME-quick or NAME-full there)",
    )
    parser.add_argument(
        "--data-home",
        type=Path,
        metavar="DIR",
        help="the folder of data sets (default: UVDRO_DATA, or else download them)",
    )
    parser.add_argument(
        "--seeds",
        type=whole_number(2),
        metavar="N",
        help=f"draws to average (default: {_SEEDS}, or {_QUICK_SEEDS} with --quick)",
    )
    parser.add_argument(
        "--jobs",
        type=whole_number(1),
        metavar="N",
        help="fits to run at once (default: one a core, or 1 with --quick)",
    )


def run(args: argparse.Namespace, console: Console) -> dict[str, Any]:
    figures = require("matplotlib.figure", extra="cli", purpose="uvdro reproduce")
    is_quick = args.size == "quick"
    stem = args.name if args.size == "default" else f"{args.name}-{args.size}"
    folder = args.output or Path("reproduction", stem)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --output a folder, which need not exist.")
    job = Run(
        size=args.size,
        n_seeds=args.seeds or (_QUICK_SEEDS if is_quick else _SEEDS),
        checkpoints=folder / "checkpoints",
        data_home=args.data_home,
        n_jobs=args.jobs or (1 if is_quick else -1),
        shows_progress=console.shows_progress or not is_quick,  # a long run's log needs it too
    )
    try:
        report = EXPERIMENTS[args.name](job)
    except KeyboardInterrupt:
        print(f"uvdro: finished work is in {folder}; run this again to resume.", file=sys.stderr)
        raise
    if is_quick:
        report = replace(report, protocol=[_QUICK_CAVEAT, *report.protocol])

    files = report.write(folder, figures.Figure)
    console.say(f"{report.title}\n\n{report}\n")
    console.tell(
        [
            f"{count(job.n_tasks, 'task')} took {job.cpu_seconds:,.0f} s of CPU time; "
            f"{job.n_resumed:,} came from checkpoints.",
            f"Wrote {', '.join(path.name for path in files)} in {folder}.",
        ]
    )
    return {
        "experiment": args.name,
        "size": args.size,
        "n_seeds": job.n_seeds,
        **report.to_dict(),
        "n_tasks": job.n_tasks,
        "n_resumed": job.n_resumed,
        "cpu_seconds": job.cpu_seconds,
        "files": files,
    }
