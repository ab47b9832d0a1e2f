"""CPU time and peak memory of the commands that read a large table, beside pandas.read_csv.

python -m bench.tables --rows 50000 200000
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from uvdro._results.formatting import format_table
from uvdro.sheets import export_sheet

JOBS = {
    "pandas.read_csv": """-c 'import pandas; pandas.read_csv("data.csv")'""",
    "audit": "-m uvdro audit data.csv --target y --group site --n-resamples 40",
    "annotate import": "-m uvdro annotate import data.csv sheet.csv --output notes.csv",
}


def write_files(folder: Path, n_rows: int) -> None:
    """A table of ten columns, and a sheet with two simulated notes of six words on every row."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n_rows, 7)).round(3)).add_prefix("x")
    data = data.assign(id=range(n_rows), site=rng.choice([*"abc"], n_rows), y=data.sum(axis=1))
    data.round(3).to_csv(folder / "data.csv", index=False)
    export_sheet(data, folder / "sheet.csv", label="y", id_column="id", features=["x0", "site"])
    words = ["".join(letters) for letters in rng.choice([*"aeioulnrst"], (2000, 6))]
    notes = {f"note_{k}": list(map(" ".join, rng.choice(words, (n_rows, 6)))) for k in (1, 2)}
    pd.read_csv(folder / "sheet.csv").assign(**notes).to_csv(folder / "sheet.csv", index=False)


def measure(arguments: str, folder: str) -> list[str]:
    """Started from a small process, since a child's peak starts at its parent's size."""
    probe = (
        "import resource, subprocess, sys; "
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "use = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(use.ru_utime + use.ru_stime, use.ru_maxrss)"
    )
    command = [sys.executable, "-c", probe, sys.executable, *shlex.split(arguments)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    seconds, peak = map(float, subprocess.check_output(command, cwd=folder, env=one_thread).split())
    return [f"{seconds:.1f}", f"{peak / (2**20 if sys.platform == 'darwin' else 2**10):,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[50_000, 200_000])
    lines = [["Job", "Rows", "CPU seconds", "Peak MiB"]]
    for n_rows in parser.parse_args().rows:
        with TemporaryDirectory() as folder:
            write_files(Path(folder), n_rows)
            lines += [[name, f"{n_rows:,}", *measure(job, folder)] for name, job in JOBS.items()]
    print(format_table(lines, style="pipe"))


if __name__ == "__main__":
    main()
