"""The streaming loss beside its sampler, activation checkpointing and other processes."""

import copy
import json
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.data import DataLoader  # noqa: E402

from uvdro.torch import StreamingUVDROLoss, UVDROLoss  # noqa: E402

ROWS = torch.arange(600)
IS_RARE = ROWS < 60
PLAIN, DRAWN = 5, 5 / 4.6  # a rare row's weight, and that over its rate


def rare_weight(loss, batches):
    """The weight that the rare rows get, which must be the same in every batch."""
    found = set()
    for rows in batches:
        losses = torch.ones(len(rows), requires_grad=True)
        loss(losses, rows).backward()
        found |= {round(slope * len(rows), 3) for slope in losses.grad[IS_RARE[rows]].tolist()}
    (weight,) = found
    return pytest.approx(weight, abs=1e-3)


def loaders(batch_size=20, **options):
    torch.manual_seed(0)
    loss = StreamingUVDROLoss(groups=IS_RARE, window=10**9)
    own = DataLoader(ROWS, batch_size, sampler=loss.sampler(), **options)
    return loss, own, DataLoader(ROWS, batch_size, shuffle=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda batches: batches,
        lambda batches: islice(batches, 3, None, 2),
        lambda batches: (rows.sort().values for rows in batches),
        lambda batches: (part for rows in batches for part in rows.split(7)),
        lambda batches: (rows for rows in batches for _ in range(2)),
        lambda batches: list(batches)[::-1],
    ],
    ids=["as drawn", "skipped", "sorted", "split", "repeated", "reordered"],
)
def test_the_rates_follow_the_samplers_batches_and_no_others(change):
    loss, own, plain = loaders(16, drop_last=True)
    assert rare_weight(loss, change(own)) == DRAWN
    assert rare_weight(loss, plain) == PLAIN


@pytest.mark.parametrize("batch_size", [1, 20])
def test_other_batches_within_an_epoch_leave_its_rates_alone(batch_size):
    loss, own, _ = loaders(batch_size)
    batches = iter(own)
    assert rare_weight(loss, islice(batches, 10)) == DRAWN
    assert rare_weight(loss.eval(), DataLoader(ROWS, 20, sampler=loss.sampler())) == PLAIN
    assert rare_weight(loss.train(), ROWS.split(20)) == PLAIN
    assert rare_weight(loss, batches) == DRAWN


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("streams", [False, True])
def test_checkpointing_changes_neither_the_gradient_nor_the_state(reentrant, streams):
    def run(call):
        loss = StreamingUVDROLoss(groups=IS_RARE[50:66], window=16)
        if not streams:
            loss = UVDROLoss(abs(ROWS[:16, None] - ROWS[:16]) / 5, alpha=0.2, lipschitz=1)
        x = torch.linspace(0, 1, 16, requires_grad=True)
        sum(
            k * call(lambda v: loss(v * v), x * scale) for k, scale in enumerate([1, 2, 2], 1)
        ).backward()
        return x.grad, loss.state_dict()

    recomputed = run(lambda function, x: checkpoint(function, x, use_reentrant=reentrant))
    torch.testing.assert_close(recomputed, run(lambda function, x: function(x)))


TWO_PROCESSES = """
import json, sys, torch, torch.distributed as dist
from uvdro.torch import StreamingUVDROLoss

rank = int(sys.argv[1])
dist.init_process_group("gloo", init_method=sys.argv[2], rank=rank, world_size=2)

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.line = torch.nn.Linear(1, 1)
        self.loss = StreamingUVDROLoss(groups=torch.arange(8 + rank) == 3 * rank)
    def forward(self, rows):
        return self.loss(self.line(rows[:, None].float())[:, 0] ** 2, rows)

def train(wrap):
    torch.manual_seed(0)
    model = wrap(net := Net())
    for rows in torch.arange(8).split(4) * 3:
        model(rows).backward()
    return net.loss.row_weights().tolist()

weights = [train(torch.nn.parallel.DistributedDataParallel), train(lambda net: net)]
sampler = StreamingUVDROLoss(groups=torch.arange(40) < 4).sampler(torch.Generator().manual_seed(0))
print(json.dumps([*weights, list(sampler)]))
dist.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback interface")
def test_each_process_keeps_its_own_rows_weights_and_batches(tmp_path):
    start = [sys.executable, "-c", TWO_PROCESSES]
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}}
    store = (tmp_path / "store").as_uri()
    ranks = [subprocess.Popen([*start, str(rank), store], **options) for rank in (0, 1)]
    first, second = (json.loads(rank.communicate(timeout=300)[0]) for rank in ranks)
    assert first[0] == first[1] != second[0] == second[1]
    assert first[2] != second[2]


def test_a_loss_that_the_release_pickled_completes_its_window():
    """It was StreamingUVDROLoss(groups=[0, 0, 0, 1], optimism=0), after losses on rows 0 and 3."""
    old = torch.load(Path(__file__).with_name("loss-e46970a.pt"), weights_only=False)
    for loss in (copy.deepcopy(old), old):
        loss(torch.tensor([3.0, 3.0]), [1, 2])
        np.testing.assert_allclose(loss.weights, [0.378, 2.866], atol=1e-3)
        assert list(loss.buffers()) == []
        assert list(loss.state_dict()) == ["weights", "_tally", "_n_seen", "_spread"]
