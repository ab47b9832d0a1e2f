"""The table: what is timed, beside what, and against which target."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from bench.jobs import Job

HARD_SHAPES = {
    "1d": "1-d features",
    "2d": "2-d features",
    "duplicates": "each row about 20 times",
    "binary": "0/1 losses",
    "small-l": "L / 1,000",
    "large-l": "L * 1,000",
}
CLIFF = 10  # a hard shape may take this many times as long as an ordinary one
BASELINE, ONE_PASS = "baseline version", "one pass over the pairs"


@dataclass(frozen=True, slots=True)
class Peer:
    """Something to divide our time by."""

    label: str
    jobs: dict[str, Job]  # the fastest of these counts
    target: float | None = None  # the least acceptable peer time / our time
    # How the peer's answer must stand to ours, to within `tolerance`.
    answer: Literal["equal", "above", "below"] | None = None
    tolerance: float = 1e-6
    as_share: bool = False  # the peer is a limit, and the ratio is the share of it that we reach


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    section: str
    title: str
    ours: Job
    peers: tuple[Peer, ...] = ()
    max_bytes: float | None = None


def all_rows(*, quick: bool, baseline: str | None = None) -> list[Row]:
    """Return the table. Quick mode has the same names, at small sizes and with no data files."""
    mnist = Job("ours.fit", "digits", 300) if quick else Job("ours.fit", "mnist", 4000)
    rows = [
        *_fit_rows(quick, mnist),
        *_dro_rows(quick),
        *_common_rows(quick),
        *_kernel_rows(quick),
        _merged_row(quick),
        *_scaling_rows(quick),
        *_hard_rows(quick),
    ]
    return [_beside_baseline(row, baseline) for row in rows] if baseline else rows


def select(rows: list[Row], patterns: list[str]) -> list[Row]:
    """The rows with these names, patterns or prefixes; all of them if there are none."""

    def matches(row: Row, pattern: str) -> bool:
        return fnmatchcase(row.name, pattern) or fnmatchcase(row.name, f"{pattern}-*")

    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            raise ValueError(f"No row matches {pattern!r}. --list shows the names.")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns or ["*"])]


def _beside_baseline(row: Row, folder: str) -> Row:
    job = replace(row.ours, baseline=folder, time_limit=3 * row.ours.time_limit)
    # Two fits are each within 1e-4 of the optimum. The related row's answer is a test error.
    tolerance = {"fit": 1e-4, "raw_fit": 1e-4, "medical_fit": 0.02, "adagrad_step": 1e-3}
    work = job.contender.removeprefix("ours.")
    peer = Peer(BASELINE, {"": job}, 1 / 1.1, "equal", tolerance.get(work, 1e-7))
    return replace(row, peers=(*row.peers, peer))


def _common_rows(quick: bool) -> list[Row]:
    """The commonest calls, at sizes where the work on pairs is everything."""
    shapes = {  # their features, and the passes that they may take at 100,000 rows
        "embeddings": ("20 features, 16-wide cosine embeddings", 20, 4),
        "yes_no": ("20 features, a yes/no annotation", 20, 10),
        "medical": ("medical (2 features, a yes/no annotation)", 2, 10),
    }
    sizes = {"common": 600 if quick else 20_000, "large": 6000 if quick else 100_000}
    rows = []
    for size, n in sizes.items():
        for problem, (words, d, passes) in shapes.items():
            job = Job("ours.fit", problem, n, time_limit=_time_limit(n))
            peer = replace(_one_pass(job, d), target=1 / passes if size == "large" else None)
            name, title = f"{size}-{problem.replace('_', '-')}", f"Fit, {words}, {_n(job)}"
            rows.append(Row(name, f"{size.title()} fits", title, job, (peer,), max_bytes=1e9))
    return rows


def _dro_rows(quick: bool) -> list[Row]:
    """The two problems that the `dro` package solves too."""
    problems = {
        "marginal": (
            "MarginalCVaRDRO",
            "raw feature distances, L = 0.3",
            60 if quick else 200,
            0.3,
        ),
        "chi2": ("Chi2DRO", "no transport", 500 if quick else 20_000, "inf"),
    }
    rows = []
    for name, (model, words, n, lipschitz) in problems.items():
        job = Job("ours.raw_fit", "medical", n, options={"lipschitz": lipschitz})
        jobs = {"": replace(job, contender="related.same_problem")}
        peer = Peer(f"dro {model}, Clarabel", jobs, answer="equal", tolerance=1e-4)
        rows.append(Row(f"dro-{name}", "Targets", f"Fit, {words}, {_n(job)}", job, (peer,)))
    return rows


def _fit_rows(quick: bool, mnist: Job) -> list[Row]:
    medical = Job("ours.fit", "medical", 200 if quick else 1000)
    police = Job("ours.fit", "flags", 200) if quick else Job("ours.fit", "police", 2000)
    risk = Job("ours.risk", "risk", 80 if quick else 500, {"d": 2}, {"dense": True})
    related = Job("ours.medical_fit", "medical", 100 if quick else 300)
    lp = {name: _on(risk, "linear.risk", solver=name.lower()) for name in ("GLOP", "HiGHS")}
    cvar = "related.marginal_cvar"
    return [
        Row(
            "fit-medical", "Targets", f"Fit, medical, {_n(medical)}", medical, _dense(medical, 100)
        ),
        Row(
            "fit-police",
            "Targets",
            f"Fit, {'simulated flags' if quick else 'police stops'}, {_n(police)}",
            police,
            _dense(police, 100),
        ),
        Row(
            "fit-mnist",
            "Targets",
            f"Fit, {'8-by-8 digits' if quick else 'MNIST'}, {_n(mnist)}",
            mnist,
            (*_dense(mnist, 60), _logistic_regression(mnist, 1 / 4)),
        ),
        Row(
            "risk",
            "Targets",
            f"robust_risk, 2-d points, {_n(risk)}",
            risk,
            (
                _peer("CVXPY + Clarabel", _on(risk, "conic.risk"), 500, "equal"),
                Peer("OR-Tools", lp, answer="equal"),
            ),
        ),
        Row(
            "related",
            "Related objectives",
            f"Fit, medical, {_n(related)}",
            related,
            (
                _peer("dro MarginalCVaRDRO, its default L", _on(related, cvar, accelerate=False)),
                _peer("the same, with its surrogate", _on(related, cvar, accelerate=True)),
                _peer("dro GroupDRO", _on(related, "related.group")),
            ),
        ),
    ]


def _kernel_rows(quick: bool) -> list[Row]:
    n = 300 if quick else 4000
    step = Job("ours.adagrad_step", "risk", n, {"d": 2})
    autograd, tuned = (_on(step, "pytorch.adagrad_step", tuned=flag) for flag in (False, True))
    step_peers = (
        # Rounding in float32 decides the sign of the smallest gradients.
        replace(_peer("PyTorch", autograd, 10, "equal"), tolerance=1e-3),
        replace(_peer("hand-tuned PyTorch", tuned, None, "equal"), tolerance=1e-3),
        replace(_peer("memory traffic alone", _on(step, "pytorch.memory_traffic")), as_share=True),
    )
    rows = [Row("adagrad-step", "Targets", f"AdaGrad step, float32, {_n(step)}", step, step_peers)]

    for d, target in ((2, 2.0), (27, 2.0), (784, 1.0)):
        job = Job("ours.distances", "points", n, {"d": d})
        others = {
            "SciPy": _on(job, "scientific.scipy_distances"),
            "scikit-learn": _on(job, "scientific.sklearn_distances"),
            "torch.cdist": _on(job, "pytorch.cdist"),
        }
        title = f"pairwise_distances, {_n(job)}, d = {d}"
        peer = Peer("fastest peer", others, target, "equal")
        rows.append(Row(f"distances-{d}", "Targets", title, job, (peer,)))

    kernels = {
        "manhattan": ("Manhattan distances", "ours.distances", n, 256, {"metric": "manhattan"}),
        "mean": ("Mean of all distances", "ours.mean_distance", 5 * n, 20, {}),
    }
    for name, (title, contender, size, d, options) in kernels.items():
        job = Job(contender, "points", size, {"d": d}, {**options, "backend": "cpp"})
        numba = replace(job, options={**options, "backend": "numba"})
        serial = _peer("one thread", replace(job, n_threads=1), 1.7, "equal")
        compiled = _peer("C++", job, 1 / 3, "equal")
        title = f"{title}, {_n(job)}, d = {d}"
        rows.append(Row(f"threads-{name}", "Targets", title, job, (serial,)))
        rows.append(Row(f"numba-{name}", "Targets", f"Numba: {title}", numba, (compiled,)))
    return rows


def _merged_row(quick: bool) -> Row:
    job = Job("ours.fit", "categories", 10_000 if quick else 1_000_000)
    title = f"Fit, 20 features, 50 categories, feature_weight = 0, {_n(job)}"
    return Row("fit-categories", "Targets", title, job, (_logistic_regression(job, 1 / 10),))


def _scaling_rows(quick: bool) -> list[Row]:
    sizes = (200, 400, 2000) if quick else (1000, 2000, 4000, 10_000, 20_000, 100_000)
    rows = []
    for position, n in enumerate(sizes):
        job = _embeddings_fit(n)
        peers = _dense(job, None)[:1] if position < len(sizes) / 2 else ()
        rows.append(Row(f"scaling-{n}", "Scaling", f"Fit, embeddings, {_n(job)}", job, peers))
    return rows


def _hard_rows(quick: bool) -> list[Row]:
    rows = []
    for n in (400,) if quick else (4000, 20_000, 100_000):
        limit = 30 if n <= 4000 else 400
        ordinary_risk = Job("ours.risk", "hard_risk", n, {"shape": "ordinary"}, time_limit=limit)
        works = {"risk": ordinary_risk} if n <= 20_000 else {}  # to eight digits, it takes minutes
        for work, ordinary in (works | {"fit": _embeddings_fit(n)}).items():
            peer = _peer("ordinary shape", ordinary, 1 / CLIFF)
            for shape, words in HARD_SHAPES.items():
                job = Job(f"ours.{work}", f"hard_{work}", n, {"shape": shape}, time_limit=limit)
                title = f"{'Fit' if work == 'fit' else 'robust_risk'}, {words}, {_n(job)}"
                rows.append(Row(f"hard-{work}-{shape}-{n}", "Hard shapes", title, job, (peer,)))
    return rows


def _embeddings_fit(n: int) -> Job:
    return Job("ours.fit", "embeddings", n, time_limit=_time_limit(n))


def _time_limit(n: int) -> float:
    return max(120, n / 250)


def _one_pass(fit: Job, d: int) -> Peer:
    """Every distance between as many points with as many features, once: the floor of a fit."""
    return _peer(ONE_PASS, Job("ours.mean_distance", "points", fit.n, {"d": d}, {"backend": "cpp"}))


def _dense(ours: Job, target: float | None) -> tuple[Peer, ...]:
    """AdaGrad's objective is equation 8 at a feasible point, so it cannot be below the optimum."""
    steps = "3,000 steps, extrapolated from 50"
    autograd, tuned = (_on(ours, "pytorch.fit", tuned=flag) for flag in (False, True))
    return (
        Peer(f"PyTorch ({steps})", {"": autograd}, target, "above", 2e-4),
        Peer(f"hand-tuned PyTorch ({steps})", {"": tuned}, None, "above", 2e-4),
    )


def _logistic_regression(ours: Job, target: float) -> Peer:
    """Its OpenMP and BLAS threads can get in each other's way, so it also gets a run on one."""
    job = _on(ours, "scientific.logistic_regression")
    jobs = {"2 threads": job, "1 thread": replace(job, n_threads=1)}
    return Peer("scikit-learn LogisticRegression", jobs, target, "below")


def _peer(
    label: str, job: Job, target: float | None = None, answer: Literal["equal"] | None = None
) -> Peer:
    return Peer(label, {"": job}, target, answer)


def _on(ours: Job, contender: str, **options: object) -> Job:
    """The same problem and threads, for another contender."""
    return replace(ours, contender=contender, options=options)


def _n(job: Job) -> str:
    return f"n = {job.n:,}"
