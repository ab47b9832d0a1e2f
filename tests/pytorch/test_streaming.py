import copy
import io
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uvdro import RiskSolver, RobustnessWarning, RowDistances, robust_risk

torch = pytest.importorskip("torch")

from uvdro.torch import StreamingUVDROLoss  # noqa: E402

rng = np.random.default_rng(0)
RARE = np.arange(40) < 4
LOSSES = torch.tensor(rng.exponential(size=40) + 2 * RARE, dtype=torch.float32)
FORMS = {
    "distances": {"distances": RowDistances(rng.normal(size=(40, 2))), "lipschitz": 2},
    "groups": {"groups": RARE},
    "memberships": {"memberships": rng.dirichlet([0.2, 0.5, 1], size=40)},
}
BATCHES = [torch.tensor(rng.choice(40, 16, replace=False)) for _ in range(8)]


@pytest.fixture(params=FORMS)
def loss(request):
    return StreamingUVDROLoss(**FORMS[request.param])


def feed(loss, batches=BATCHES, losses=LOSSES):
    return torch.stack([loss(losses[rows], rows) for rows in batches])


def assert_same_state(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_value_and_gradient_use_the_weights_from_before_the_batch(loss, dtype):
    feed(loss, BATCHES[:5])
    rows = BATCHES[5]
    losses, slope = LOSSES[rows].to(dtype).requires_grad_(), loss.row_weights()[rows] / 16
    value = loss(losses, rows)
    value.backward()
    torch.testing.assert_close(value, (slope.double() @ losses.double()).to(dtype))
    torch.testing.assert_close(losses.grad, slope.to(dtype))


def test_a_window_ends_in_one_proximal_step():
    loss = StreamingUVDROLoss(**FORMS["distances"], step_size=0.3)
    first, second = torch.arange(40).split(25)
    feed(loss, [first])
    assert_array_equal(loss.weights, 1)
    feed(loss, [second])
    solver = RiskSolver(**FORMS["distances"], alpha=0.2)
    expected = solver.proximal_step(LOSSES.numpy(), strength=LOSSES.numpy().std() / 0.3)
    assert_allclose(loss.weights, expected, atol=1e-6)


@pytest.mark.parametrize("alpha", [0.2, 0.7])
def test_minibatches_of_fixed_losses_reach_the_risk_of_all_rows(alpha):
    loss = StreamingUVDROLoss(**FORMS["distances"], alpha=alpha, step_size=5)
    feed(loss, torch.arange(40).split(10) * 40)
    risk = robust_risk(LOSSES.numpy(), **FORMS["distances"], alpha=alpha)
    assert loss.eval()(LOSSES).item() == pytest.approx(risk.value, rel=1e-4)


def test_groups_start_balanced_as_far_as_the_constraints_allow():
    assert_allclose(StreamingUVDROLoss(groups=RARE).weights, [5 / 9, 5], rtol=1e-6)
    assert_allclose(StreamingUVDROLoss(groups=RARE, lipschitz=3).weights, [0.7, 3.7], rtol=1e-6)
    assert_allclose(StreamingUVDROLoss(groups=RARE, lipschitz=0).weights, 1, rtol=1e-6)
    bounded = StreamingUVDROLoss(groups=RARE, alpha=0.8).row_weights()
    assert bounded.square().mean().item() == pytest.approx(1 / 0.8**2)


def test_labels_columns_and_one_hot_memberships_agree():
    one_hot = np.column_stack([~RARE, RARE, np.zeros(40)])  # the last group is empty
    twins = [
        StreamingUVDROLoss(groups=np.where(RARE, "rare", "common").tolist()),
        StreamingUVDROLoss(groups=torch.tensor(np.column_stack([RARE, RARE]))),
        StreamingUVDROLoss(memberships=torch.tensor(one_hot)),
    ]
    expected = feed(StreamingUVDROLoss(groups=RARE))
    for twin in twins:
        torch.testing.assert_close(feed(twin), expected)
    assert twins[0].groups.tolist() == ["common", "rare"]


def test_one_group_is_the_mean_with_a_warning():
    with pytest.warns(RobustnessWarning, match="plain mean"):
        loss = StreamingUVDROLoss(memberships=np.ones((40, 1)))
    torch.testing.assert_close(feed(loss), LOSSES[torch.stack(BATCHES)].mean(dim=1))


def test_optimism_keeps_weight_on_a_small_group_with_a_lower_training_loss():
    memorised = torch.tensor(np.where(RARE, 0.1, 0.2))
    for optimism, gains in ((0, False), (500, True)):
        loss = StreamingUVDROLoss(groups=RARE, optimism=optimism)
        loss(memorised)
        assert (loss.weights[1] > 5) == gains


def test_the_unit_of_the_losses_does_not_matter(loss):
    twin = copy.deepcopy(loss)
    torch.testing.assert_close(feed(twin, losses=LOSSES * 2**20) / 2**20, feed(loss))


def test_weights_stay_when_the_losses_vanish(loss):
    feed(loss, BATCHES[:6])
    before = loss.weights.clone()
    feed(loss, losses=1e-5 * LOSSES.flip(0))
    assert_allclose(loss.weights, before, atol=1e-3)


@pytest.mark.parametrize("level", [0.0, -1e-7, 0.3])
@pytest.mark.parametrize("form", FORMS)
def test_equal_losses_move_nothing(form, level):
    loss = StreamingUVDROLoss(**FORMS[form], optimism=0)
    before = loss.weights.clone()
    feed(loss, losses=torch.full([40], level))
    assert_array_equal(loss.weights, before)


def test_a_group_that_a_window_missed_keeps_its_weight():
    loss = StreamingUVDROLoss(groups=[0, 0, 1, 1, 2, 2], window=2, optimism=0)
    loss(torch.tensor([1.0, 2.0]), [0, 2])
    assert loss.weights[0] < 1 < loss.weights[1]
    assert loss.weights[2].item() == pytest.approx(1)


def test_evaluation_mode_learns_nothing(loss):
    twin = copy.deepcopy(loss)
    feed(loss.eval())
    assert_same_state(loss, twin)


@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_a_batch_that_is_not_finite_gives_nan_and_leaves_no_trace(loss, bad):
    twin = copy.deepcopy(loss)
    for rows in BATCHES:
        losses = torch.tensor([bad, *LOSSES[rows[1:]]], dtype=torch.float16, requires_grad=True)
        value = loss(losses, rows)
        value.backward()
        assert value.isnan()
        assert losses.grad.isnan().all()
        assert_same_state(loss, twin)
        assert feed(loss, [rows]) == feed(twin, [rows])


def test_a_checkpoint_resumes_in_the_middle_of_a_window(loss):
    restored, file = copy.deepcopy(loss), io.BytesIO()
    feed(loss, BATCHES[:4])
    torch.save(loss.state_dict(), file)
    file.seek(0)
    restored.load_state_dict(torch.load(file, weights_only=True))
    unpickled = pickle.loads(pickle.dumps(loss))
    expected = feed(loss, BATCHES[4:])
    for twin in (restored, unpickled):
        torch.testing.assert_close(feed(twin, BATCHES[4:]), expected)


def test_casting_and_autocast_leave_the_state_in_float32(loss):
    twin = copy.deepcopy(loss)
    torch.nn.Sequential(twin).half()
    with torch.autocast("cpu"):
        found = feed(twin)
    assert_array_equal(found, feed(loss))
    assert_same_state(loss, twin)


def test_nothing_is_read_from_the_device_within_a_window(loss):
    losses = torch.empty(16, device="meta", requires_grad=True)  # reading it would raise
    with pytest.raises(ValueError, match=r"to\(device\)"):
        loss(losses, BATCHES[0])
    loss.to("meta")
    for rows in (BATCHES[0], BATCHES[1].to("meta")):
        loss(losses, rows).backward()
    assert losses.grad.is_meta


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # PyTorch's own, at any graph break
def test_compiled_and_functional_steps_match_eager_ones(loss):
    compiled_loss, functional_loss, graphs = copy.deepcopy(loss), copy.deepcopy(loss), []

    def record(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    compiled = torch.compile(lambda r, rows: compiled_loss(r**2, rows), backend=record)
    functional = torch.func.grad(lambda r, rows: functional_loss(r**2, rows))
    for rows in BATCHES:
        residuals = LOSSES[rows].requires_grad_()
        (expected,) = torch.autograd.grad(loss(residuals**2, rows), residuals)
        assert_array_equal(torch.autograd.grad(compiled(residuals, rows), residuals)[0], expected)
        assert_array_equal(functional(LOSSES[rows], rows), expected)
    assert len(graphs) == 1
    assert_same_state(loss, compiled_loss)
    assert_same_state(loss, functional_loss)


@pytest.mark.parametrize("form", FORMS)
def test_sampled_batches_estimate_the_same_weighted_mean(form):
    loss = StreamingUVDROLoss(**FORMS[form], window=10**6)
    loss.load_state_dict(loss.state_dict() | {"weights": learned_weights(form)})
    sampler = loss.sampler(torch.Generator().manual_seed(0))
    epochs = [torch.tensor(list(sampler)) for _ in range(300)]
    counts = np.array([np.bincount(rows, minlength=40) for rows in epochs])
    rates = 0.1 + 0.9 * loss.row_weights().numpy()
    assert np.abs(counts - rates).max() < 1
    assert_allclose(counts.mean(axis=0), rates, atol=0.1)
    assert feed(loss, epochs).mean().item() == pytest.approx(loss(LOSSES).item(), rel=0.02)


def learned_weights(form):
    loss = StreamingUVDROLoss(**FORMS[form])
    loss(LOSSES)
    return loss.weights


def test_the_sampler_serves_a_data_loader_and_is_plain_in_evaluation_mode():
    loss = StreamingUVDROLoss(groups=RARE)
    loader = torch.utils.data.DataLoader(range(40), batch_size=16, sampler=loss.sampler())
    assert len(loader) == 3
    assert RARE[torch.cat(list(loader))].sum() >= 16
    loss.eval()
    assert loss(LOSSES, range(40)) == loss(LOSSES)
    assert sorted(torch.cat(list(loader)).tolist()) == list(range(40))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "exactly one"),
        ({"groups": RARE, "memberships": np.ones((40, 1))}, "exactly one"),
        ({"distances": np.zeros((2, 2))}, "pass lipschitz too"),
        ({"groups": ["a", None, "b"]}, "no label at row 1"),
        ({"groups": FORMS["memberships"]["memberships"]}, "as memberships"),
        ({"memberships": RARE}, "pass groups instead"),
        ({"memberships": [[1, 0], [0.5, 0.2]]}, "row 1 sums to 0.7"),
        ({"memberships": [[2, -1]]}, "must not be negative"),
        ({"memberships": [[np.nan, 1]]}, "must be finite"),
        ({"groups": RARE, "window": 0}, "window"),
        ({"groups": RARE, "step_size": 0}, "step_size"),
        ({"groups": RARE, "optimism": -1}, "optimism"),
        ({"groups": RARE, "alpha": 2}, "alpha"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(ValueError, match=message):
        StreamingUVDROLoss(**options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([torch.ones(5)], r"loss\(losses, indices\)"),
        ([torch.tensor([1, -0.1]), [0, 1]], "must not be negative"),
        ([torch.ones(2), [-1, 0]], "from 0 to 39"),
        ([torch.ones(2), torch.ones(2, device="meta")], "integer position"),
    ],
)
def test_a_bad_batch_is_explained_and_leaves_no_trace(loss, arguments, message):
    twin = copy.deepcopy(loss)
    with pytest.raises(ValueError, match=message):
        loss(*arguments)
    assert_same_state(loss, twin)
