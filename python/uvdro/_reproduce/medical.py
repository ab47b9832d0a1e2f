"""Medical diagnosis from a self-report that some patients get backwards."""

from uvdro._reproduce import summaries
from uvdro._reproduce.figures import draw_sweep
from uvdro._reproduce.methods import erm, penalised_erm, three_ways
from uvdro._reproduce.report import Report
from uvdro._reproduce.run import Run
from uvdro._reproduce.shifts import MedicalShift
from uvdro._reproduce.summaries import Metric
from uvdro._reproduce.sweep import run_sweep

_PAPER_ROWS, _QUICK_ROWS = 1000, 400
_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_QUICK_SHARES = (0.05, 0.8)
_METRICS = (Metric("mse", "Test MSE", 2), Metric("x2_weight", "Relative weight on x2", 2))


def reproduce(run: Run) -> Report:
    is_quick = run.size == "quick"
    shift = MedicalShift(_QUICK_ROWS if is_quick else _PAPER_ROWS)
    ways = three_ways(l2=0.0, learning_rate=1e-4, size=run.size)
    methods = [
        erm(0.0),
        penalised_erm(1.0),
        *(way.given("oracle", "Oracle") for way in ways),
        *(way.given("from_x", "c drawn from x") for way in ways),
        *(way.given("oracle", "Shuffled c", shuffled=1.0) for way in ways),
    ]
    sweep = run_sweep(run, "medical", shift, _QUICK_SHARES if is_quick else _SHARES, methods)

    departures = [
        *summaries.shared_departures(run),
        "AdaGrad minimises eta exactly at each step; the paper fixes it and searches a grid.",
        "N(0, 2) and N(0, 4) are read as variances.",
        "ERM with L2 and shuffled c are added as controls.",
    ]
    if is_quick:
        departures.append(f"{_QUICK_ROWS} patients, not {_PAPER_ROWS:,}, at two values of q.")
    return Report(
        title="Medical diagnosis (Srivastava, Hashimoto and Liang, 2020)",
        protocol=[
            f"A share q of {shift.n_samples:,} simulated patients misreport the sign of x1, and so "
            f"do {shift.test_share:.0%} of {shift.n_test:,} test patients. x2 is noisy but honest; "
            "its relative weight is |b2| / (|b1| + |b2|). The best model of x2 alone has MSE 1.33, "
            "and the constant predictor 2. The paper gives plots, not numbers.",
            *summaries.shared_protocol(run),
        ],
        departures=departures,
        tables=[
            *summaries.sweep_tables(sweep, _METRICS, "q"),
            summaries.solver_table([sweep]),
        ],
        figures={
            "medical": lambda figure: draw_sweep(
                figure, sweep, _METRICS, "Share q who misreport in training"
            )
        },
        fits=summaries.fit_records(sweep=sweep),
    )
