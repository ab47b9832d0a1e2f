import copy
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from uvdro import RowDistances, robust_risk

torch = pytest.importorskip("torch")

from uvdro.torch import UVDROLoss  # noqa: E402

rng = np.random.default_rng(0)
DISTANCES, LOSSES = RowDistances(rng.normal(size=(20, 2))), rng.exponential(size=20)
SETTING = {"alpha": 0.3, "lipschitz": 2}


def value_and_gradient(loss, values, *indices, dtype=torch.float64):
    losses = torch.tensor(values, dtype=dtype, requires_grad=True)
    value = loss(losses, *indices)
    value.backward()
    return value.detach(), losses.grad


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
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


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([torch.tensor(1.0)], "reduction='none'"),
        ([torch.ones(20, 1)], r"shape \(20, 1\)"),
        ([LOSSES], "floating-point tensor; got ndarray"),
        ([torch.ones(5)], r"loss\(losses, indices\)"),
        ([-torch.ones(20)], "must not be negative"),
        ([torch.full([20], torch.nan)], "must be finite"),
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


def test_the_example_network_beats_its_erm_twin(monkeypatch, capsys):
    example = Path(__file__).parents[1] / "examples" / "rotated_digits_network.py"
    monkeypatch.setattr(sys, "argv", [example.name, "--seeds", "1"])
    n_threads = torch.get_num_threads()
    try:
        runpy.run_path(str(example), run_name="__main__")
    finally:
        torch.set_num_threads(n_threads)
    means = capsys.readouterr().out.splitlines()[-1].split()[1:]
    erm, _, uvdro, _ = (float(mean.rstrip("%")) for mean in means)
    assert uvdro > erm + 2
