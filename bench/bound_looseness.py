"""Compare the estimated bound of proposition 2 with the true excess risk, on a simulation.

The population is a sample of the medical task, rounded so that (x, y) cells repeat. Each kind of
annotation trains one model, whose robust risk is then measured under the true c.
"""

import argparse

import numpy as np

from uvdro import RowDistances, UVDRORegressor, robust_risk
from uvdro.datasets import make_medical, simulate_notes
from uvdro.theory import estimate_excess_risk_bound

PHRASES = {False: ["honest", "accurate", "a truthful report"], True: ["denial", "a false report"]}


def flipped(c, rate, rng):
    return c ^ (rng.random(len(c)) < rate), np.asarray, np.asarray


def noisy(c, deviation, rng):
    return c + rng.normal(scale=deviation, size=len(c)), np.float64, lambda scores: scores > 0.5


def written(c, error_rate, rng):
    def f(c):
        return [PHRASES[value][0] for value in c]

    def g(notes):
        return [any(p in " ".join(row).lower() for p in PHRASES[True]) for row in notes]

    return simulate_notes(c, phrases=PHRASES, error_rate=error_rate, random_state=rng), f, g


SETTINGS = {
    "labels, 1% flipped": (flipped, 0.01),
    "labels, 10% flipped": (flipped, 0.1),
    "labels, 30% flipped": (flipped, 0.3),
    "scores, noise 0.1": (noisy, 0.1),
    "simulated notes, 10% wrong": (written, 0.1),
}


def compare(seed, n_samples):
    """Return, for each setting, the excess risk, the bound, its parts, R* and M."""
    X, y, sign = make_medical(n_samples, q=0.2, random_state=seed)
    X, y, c = X.round(), y.round(), sign < 0
    oracle = UVDRORegressor(tol=1e-7).fit(X, y, annotations=c)
    distances = (
        oracle.feature_weight * RowDistances(X) / oracle.feature_scale_
        + RowDistances(c, metric="categorical") / oracle.annotation_scales_[0]
    )
    rng = np.random.default_rng([seed, 1])
    rows = []
    for annotate, level in SETTINGS.values():
        annotations, f, g = annotate(c, level, rng)
        losses = UVDRORegressor(tol=1e-7).fit(X, y, annotations=annotations).training_losses_
        risk = robust_risk(losses, distances, alpha=oracle.alpha, lipschitz=oracle.lipschitz).value
        max_loss = max(losses.max(), oracle.training_losses_.max())
        bound = estimate_excess_risk_bound(
            c,
            annotations,
            f=f,
            g=g,
            best_risk=oracle.objective_,
            max_loss=max_loss,
            lipschitz=oracle.lipschitz,
            cells=np.column_stack([X, y]),
        )
        parts = bound.k_f, bound.k_g, bound.a_f, bound.a_g
        rows.append((risk - oracle.objective_, bound.value, *parts, oracle.objective_, max_loss))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1000)
    options = parser.parse_args()
    results = np.array([compare(seed, options.rows) for seed in range(options.draws)])

    print("| Annotations | Excess risk | Bound | Ratio | K_f | K_g | A_f | A_g |")
    print("|---" * 8 + "|")
    for name, (excess, bound, *parts, _, _) in zip(SETTINGS, results.mean(axis=0), strict=True):
        cells = [name, f"{excess:.2g}", f"{bound:,.1f}", f"{bound / excess:,.0f}"]
        print("|", " | ".join(cells + [f"{part:.2f}" for part in parts]), "|")
    best_risk, max_loss = results[..., -2:].mean(axis=(0, 1))
    held = results[..., 0] <= results[..., 1]
    print(f"\nR* = {best_risk:.2f}, M = {max_loss:.1f}; held in {held.sum()} of {held.size} fits.")


if __name__ == "__main__":
    main()
