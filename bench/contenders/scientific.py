"""SciPy and scikit-learn."""

from scipy.spatial import distance
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from bench import checks
from bench.problems import Array, Fit
from bench.trial import Answer, Trial, expect


def logistic_regression(task: Fit, n_threads: int) -> Trial:
    """ERM with the same penalty, at scikit-learn's default solver and tolerance."""
    model = LogisticRegression(C=1 / (task.l2 * len(task.y)), max_iter=1000)

    def review(_: object) -> Answer:
        expect(model.n_iter_.max() < model.max_iter, "it ran out of iterations")
        value = checks.losses(task, model).mean() + checks.penalty(task, model)
        return Answer(f"converged in {model.n_iter_.max()} iterations", float(value))

    return Trial(lambda: model.fit(task.X, task.y), review)


def scipy_distances(points: Array, n_threads: int) -> Trial:
    return Trial(
        lambda: distance.squareform(distance.pdist(points)),
        lambda result: checks.review_distances(points, result),
    )


def sklearn_distances(points: Array, n_threads: int) -> Trial:
    return Trial(
        lambda: metrics.pairwise_distances(points),
        lambda result: checks.review_distances(points, result),
    )
