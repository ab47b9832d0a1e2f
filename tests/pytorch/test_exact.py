import copy
import pickle
import runpy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from uvdro import RowDistances, robust_risk

torch = pytest.importorskip("torch")

from uvdro.torch import UVDROLoss  # noqa: E402

rng = np.random.default_rng(0)
DISTANCES, LOSSES = RowDistances(rng.normal(size=(20, 2))), rng.exponential(size=20)
SETTING = {"alpha": 0.3, "lipschitz": 2}
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def value_and_gradient(loss, values, *indices, dtype=torch.float64):
    losses = torch.tensor(values, dtype=dtype, requires_grad=True)
    value = loss(losses, *indices)
    value.backward()
    return value.detach(), losses.grad


@pytest.mark.parametrize("dtype", DTYPES)
def test_value_is_the_risk_and_gradient_the_weights_over_n(dtype):
    rounded = torch.tensor(LOSSES, dtype=dtype).double().numpy()
    risk = robust_risk(rounded, DISTANCES, **SETTING)
    value, gradient = value_and_gradient(UVDROLoss(DISTANCES, **SETTING), rounded, dtype=dtype)
    torch.testing.assert_close(value, torch.tensor(risk.value, dtype=dtype))
    torch.testing.assert_close(gradient, torch.tensor(risk.weights / 20, dtype=dtype))


@pytest.mark.parametrize("sample_weight", [None, torch.arange(20)])
def test_gradient_matches_finite_differences(sample_weight, backend):
    loss = UVDROLoss(DISTANCES, **SETTING, tol=1e-11, sample_weight=sample_weight, backend=backend)
    residuals = torch.tensor(LOSSES, requires_grad=True)
    assert torch.autograd.gradcheck(lambda r: 3 * loss(r**2), residuals, eps=1e-5)
    assert loss.last_risk.converged


@pytest.mark.parametrize(
    "form", [lambda d: d, RowDistances.toarray, lambda d: torch.tensor(d.toarray())]
)
def test_a_minibatch_is_its_own_problem(form):
    rows, weights = [7, 3, 3, 19, 0], np.arange(1.0, 21)
    block = DISTANCES.toarray()[np.ix_(rows, rows)]
    risk = robust_risk(LOSSES[rows], block, **SETTING, sample_weight=weights[rows])
    loss = UVDROLoss(form(DISTANCES), **SETTING, sample_weight=weights)
    value, gradient = value_and_gradient(loss, LOSSES[rows], torch.tensor(rows))
    assert value.item() == pytest.approx(risk.value)
    assert_allclose(gradient, risk.weights * weights[rows] / weights[rows].sum(), atol=1e-8)


def test_lipschitz_zero_is_the_mean():
    value, gradient = value_and_gradient(UVDROLoss(DISTANCES, alpha=0.2, lipschitz=0), LOSSES)
    assert value.item() == pytest.approx(LOSSES.mean())
    assert_allclose(gradient, 1 / 20)


def test_it_survives_copying_casting_autocast_and_inference_mode():
    loss, losses = UVDROLoss(DISTANCES, **SETTING), torch.tensor(LOSSES, dtype=torch.float32)
    expected = loss(losses)
    for twin in (copy.deepcopy(loss).half(), pickle.loads(pickle.dumps(loss))):
        with torch.inference_mode(), torch.autocast("cpu"):
            torch.testing.assert_close(twin(losses), expected)
    assert repr(loss) == "UVDROLoss(20 rows, alpha=0.3, lipschitz=2)"


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # PyTorch's own, at any graph break
def test_compile_does_not_trace_into_the_solver():
    loss, graphs = UVDROLoss(DISTANCES, **SETTING), []

    def record(graph, inputs):
        graphs.append(graph)
        return graph.forward

    compiled = torch.compile(lambda residuals: 2 * loss(residuals**2), backend=record)
    for scale in (1, 2, 3):
        expected = value_and_gradient(lambda residuals: 2 * loss(residuals**2), scale * LOSSES)
        torch.testing.assert_close(value_and_gradient(compiled, scale * LOSSES), expected)
    assert len(graphs) == 2  # before the loss, and after it


@pytest.mark.parametrize("transform", [torch.func.grad, torch.func.jacrev])
def test_functional_gradients_are_autograds(transform):
    loss = UVDROLoss(DISTANCES, **SETTING)
    for values, *rows in ([LOSSES], [LOSSES[:5], torch.arange(5)]):
        expected = value_and_gradient(loss, values, *rows)[1]
        torch.testing.assert_close(transform(loss)(torch.tensor(values), *rows), expected)


def test_second_derivatives_hold_the_weights_constant():
    loss = UVDROLoss(DISTANCES, **SETTING)
    hessian = torch.func.jacrev(torch.func.grad(lambda r: loss(r**2)))(torch.tensor(LOSSES))
    assert_allclose(hessian, np.diag(2 * loss.last_risk.weights / 20))


def test_vmap_is_explained():
    with pytest.raises(ValueError, match="reduce them outside"):
        torch.func.vmap(UVDROLoss(DISTANCES, **SETTING))(torch.ones(3, 20))


@pytest.mark.parametrize("dtype", DTYPES)
def test_rounding_below_zero_counts_as_zero(dtype):
    loss, rounding = UVDROLoss(DISTANCES, **SETTING), max(1.2e-7, torch.finfo(dtype).eps)
    expected = value_and_gradient(loss, [0, *LOSSES[1:]], dtype=dtype)
    found = value_and_gradient(loss, [-rounding, *LOSSES[1:]], dtype=dtype)
    torch.testing.assert_close(found, expected)
    with pytest.raises(ValueError, match=r"must not be negative, but has -0.125 at \[0\]"):
        value_and_gradient(loss, [-0.125, *LOSSES[1:]], dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_a_loss_that_is_not_finite_gives_nan_and_is_forgotten(bad, dtype):
    loss = UVDROLoss(DISTANCES, **SETTING)
    value_and_gradient(loss, LOSSES)
    before = loss.last_risk
    value, gradient = value_and_gradient(loss, [bad, *LOSSES[1:]], dtype=dtype)
    assert value.isnan()
    assert gradient.isnan().all()
    assert loss.last_risk is before


def test_the_gradient_scaler_skips_a_step_that_overflows():
    loss, model = UVDROLoss(DISTANCES, **SETTING), torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(model.weight)
    optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("cpu", 8.0)
    for size, is_skipped in ((1000.0, True), (1.0, False)):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.float16):
            outputs = model(torch.full([20, 1], size))[:, 0]
            scaler.scale(loss(outputs * outputs)).backward()
        scaler.step(optimizer)
        scaler.update()
        assert (model.weight.item() == 1) == is_skipped
    assert scaler.get_scale() == 4


def test_a_scaled_float16_gradient_does_not_underflow():
    n_rows = 100_000
    loss = UVDROLoss(RowDistances(np.zeros(n_rows), metric="categorical"), **SETTING)
    gradient = value_and_gradient(lambda v: 1024 * loss(v), np.ones(n_rows), dtype=torch.float16)[1]
    assert_allclose(gradient, 1024 / n_rows, rtol=torch.finfo(torch.float16).eps)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([torch.tensor(1.0)], "reduction='none'"),
        ([torch.ones(20, 1)], r"shape \(20, 1\)"),
        ([LOSSES], "floating-point tensor; got ndarray"),
        ([torch.ones(5)], r"loss\(losses, indices\)"),
        ([-torch.ones(20)], "must not be negative"),
        ([torch.ones(2), [0, 20]], "from 0 to 19"),
        ([torch.ones(2), [-1, 0]], "from 0 to 19"),
        ([torch.ones(2), [True, False]], "integer position"),
        ([torch.ones(2), [0]], "each of the 2 examples"),
    ],
)
def test_bad_input_is_explained(arguments, message):
    with pytest.raises(ValueError, match=message):
        UVDROLoss(DISTANCES, **SETTING)(*arguments)


def test_distances_are_not_detached_silently():
    with pytest.raises(ValueError, match=r"distances\.detach"):
        UVDROLoss(torch.zeros(2, 2, requires_grad=True), **SETTING)


def test_importing_uvdro_does_not_import_torch():
    script = "import sys, uvdro; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_missing_torch_gives_the_install_command(monkeypatch):
    source = sys.modules["uvdro.torch"].__file__
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"uvdro\[torch\]"):
        runpy.run_path(source)
