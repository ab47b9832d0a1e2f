import runpy
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Run an example, and return the percentages on its last line."""

    def run(name, *options):
        monkeypatch.setattr(sys, "argv", [name, *options])
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / name), run_name="__main__")
        words = capsys.readouterr().out.splitlines()[-1].split()
        return [float(word.removesuffix("%")) for word in words if word.endswith("%")]

    n_threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(n_threads)


def test_the_full_batch_network_beats_its_erm_twin(run_example):
    erm, _, uvdro, _ = run_example("rotated_digits_network.py", "--seeds", "1")
    assert uvdro > erm + 2


@pytest.mark.download
def test_the_pretrained_head_learns(run_example):
    pytest.importorskip("transformers")
    rotated, upright = run_example("pretrained_head.py", "--quick", "--weight-decay", "0.01")
    assert rotated > 40
    assert upright > 80
