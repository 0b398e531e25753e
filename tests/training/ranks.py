"""Run by `torchrun`: two ranks must do what one process does on their joined batch."""

import sys
import warnings
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import wauc_fast
from tests.backends import GRADIENT, VALUE, stepped
from tests.small_models import (
    BILEVEL,
    COSTS,
    LABELLED,
    LOSSES,
    dataset,
    gradients_of,
    labelled_batch,
    network,
    parameters_of,
    state_of,
)
from tests.tolerances import GRID, SHARP, assert_close

RANK_SIZES = [(32, 32), (7, 57), (63, 1)]


def split(seed, sizes):
    """The whole batch, and this rank's part. Sorted, so the first rank may have no positive."""
    X, y = dataset(64, seed).tensors
    order = y.argsort() if sizes[0] != sizes[1] else torch.arange(64)
    return (X[order], y[order]), [each[order].split(sizes)[dist.get_rank()] for each in (X, y)]


def pair(name, **options):
    alone = network()
    shared = DistributedDataParallel(network())
    return [
        wauc_fast.SACCL(
            model,
            LOSSES[name](distributed=model is shared),
            torch.optim.SGD(model.parameters(), 0.1),
            **options,
        )
        for model in (alone, shared)
    ]


def assert_same(alone, shared):
    assert_close(gradients_of(shared.model), gradients_of(alone.model))
    for name, value in state_of(alone.criterion).items():
        assert_close(shared.criterion.state_dict()[name], value)


def check_steps(name):
    alone, shared = pair(name, inner_steps=2)
    for seed, sizes in enumerate(RANK_SIZES * 2):
        whole, own = split(seed, sizes)
        neumann = 3 if seed > 2 else None
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as reduce:
            loss = shared.step(own, inner_batches=[own] * 2 if seed % 2 else None, neumann=neumann)
        # Inner steps on reused logits share one histogram with the outer one in `CostSpaceLoss`.
        assert (
            reduce.call_count == {"partial_auc": 1, "cost_space": 1 + seed % 2 * 2, "wauc": 3}[name]
        )
        assert max(call.args[0].numel() for call in reduce.call_args_list) < 1000
        assert_close(loss, alone.step(whole, neumann=neumann))
        assert_same(alone, shared)
    wauc_fast.accumulate_gradients(alone.model, alone.criterion, [whole])
    parts = zip(*(each.tensor_split(2) for each in own), strict=True)
    wauc_fast.accumulate_gradients(shared.model, shared.criterion, parts)
    assert_same(alone, shared)
    if dist.get_rank() == 0:  # in eval mode a rank may work alone
        assert shared.criterion.eval()(own[0][:, 0], own[1]).isfinite()


def check_labels_weights_and_masks(name, **options):
    """The ranks may differ in their backend, as when one falls back."""
    alone = LABELLED[name](distributed=False)
    shared = LABELLED[name](**options)
    for seed, sizes in enumerate([(7, 57), (64, 0)]):
        z, y, weight = labelled_batch(64, seed)
        z[3] = 50  # beyond the bins
        own = [each.split(sizes)[dist.get_rank()] for each in (z, y, weight)]
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as reduce:
            value, gradient = stepped(shared, *own)
        assert reduce.call_count == 1 + (name == "wauc")
        expected = stepped(alone, z, y, weight)
        backend = "triton" if options else "torch"
        assert_close(value, expected[0], VALUE[backend])
        part = expected[1].split(sizes)[dist.get_rank()]
        assert_close(gradient / 2, part, GRADIENT[backend], floor=expected[1].abs().max())


def check_the_grid(backend):
    """It serves every backend here, so that ranks agree whichever each has."""
    options = {"inner": wauc_fast.Softplus(), "bandwidth": 0.45}
    alone = LABELLED["wauc"](distributed=False, **options)
    shared = LABELLED["wauc"](backend=backend, **options)
    for seed, sizes in enumerate([(7, 57), (64, 0)]):
        z, y, weight = labelled_batch(64, seed)
        y[:, 1] *= seed  # at first, one label has no positive on any rank
        own_z, own_y, own_weight = (each.split(sizes)[dist.get_rank()] for each in (z, y, weight))
        leaves = own_z.float().requires_grad_(), z.requires_grad_()
        with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as reduce:
            shared.stepped_loss(leaves[0], own_y, weight=own_weight, steps=3).backward()
        assert reduce.call_count == 1
        alone.stepped_loss(z, y, weight=weight, steps=3).backward()
        part = z.grad.split(sizes)[dist.get_rank()]
        assert_close(leaves[0].grad / 2, part, GRID, floor=z.grad.abs().max())
        assert_close(shared.histograms, alone.histograms, GRID)


def check_a_sharded_model(folder):
    def fitted(epochs, checkpoint=None, shard=True):
        model = network()
        loss = LOSSES["wauc"](distributed=shard)
        if shard:
            fully_shard(model[0], mesh=mesh)
            fully_shard(model, mesh=mesh)
        trainer = wauc_fast.SACCL(
            model, loss, torch.optim.Adam(model.parameters(), 0.05), max_grad_norm=0.1
        )
        options = {"validation": owns if shard else wholes, "patience": 9, "progress": False}
        every = checkpoint and 2
        history = trainer.fit(
            options["validation"], epochs, checkpoint=checkpoint, checkpoint_every=every, **options
        )
        weights = [each.full_tensor() if shard else each for each in model.state_dict().values()]
        return history, torch.cat([each.flatten() for each in weights])

    mesh = init_device_mesh("cpu", (2,))
    path = Path(folder, "sharded")
    wholes, owns = zip(*(split(*each) for each in enumerate(RANK_SIZES)), strict=True)
    fitted(1, path)
    resumed = fitted(3, path)
    unbroken = fitted(3)
    assert resumed[0] == unbroken[0] and torch.equal(resumed[1], unbroken[1])
    assert_close(unbroken[1], fitted(3, shard=False)[1], SHARP)
    dist.barrier()
    if dist.get_rank() == 0:
        (shard,) = path.glob("shards-*/__1_*")
        shard.write_bytes(shard.read_bytes()[:-64] + bytes(64))
    dist.barrier()
    with pytest.raises(ValueError, match="checksum"):
        fitted(4, path)


def check_a_nan_on_one_rank(name):
    criterion = LOSSES[name]()
    X, y = split(0, (32, 32))[1]
    before = state_of(criterion)
    assert criterion(X[:, 0] * (torch.nan if dist.get_rank() else 1), y).isnan()
    assert all(torch.equal(value, before[key]) for key, value in state_of(criterion).items())


def check_fit_and_resume(name, folder):
    wholes, owns = zip(*(split(*each) for each in enumerate(RANK_SIZES)), strict=True)
    alone = pair(name)[0]
    options = {"patience": 9, "progress": False}
    expected = alone.fit(wholes, 3, validation=wholes, **options)
    for epochs in 1, 3:
        shared = pair(name)[1]
        history = shared.fit(
            owns, epochs, validation=owns, checkpoint=f"{folder}/{name}", **options
        )
    assert_close(*([list(record.values()) for record in each] for each in (history, expected)))
    assert_close(parameters_of(shared.model), parameters_of(alone.model))
    # Every rank refuses, although only one has other rows.
    other = [(X + dist.get_rank(), y) for X, y in owns]
    with pytest.raises(ValueError, match="other data"):
        pair(name)[1].fit(other, 4, checkpoint=f"{folder}/{name}", progress=False)


def check_the_streaming_metric():
    (X, y), own = split(0, (7, 57))
    exact, binned = (wauc_fast.ExpectedCostMetric(COSTS, bins=bins) for bins in (None, 256))
    for metric in exact, binned:
        metric.update(own[0][:, 0], own[1])
    expected = wauc_fast.expected_cost(y, X[:, 0], COSTS)
    assert_close(exact.compute(), expected)
    lonely = wauc_fast.ExpectedCostMetric(COSTS).to("cpu")
    if dist.get_rank() == 0:
        lonely.update(X[:, 0], y)
    with warnings.catch_warnings(action="ignore"):  # that the other rank had no update
        assert_close(lonely.compute(), expected)
    unlike = wauc_fast.ExpectedCostMetric(COSTS, bins=8, score_range=(-1, 1 + dist.get_rank()))
    unlike.update(own[0][:, 0], own[1])
    with pytest.raises(ValueError, match="cannot be merged"):
        unlike.compute()
    assert -1e-15 <= binned.compute() - expected <= binned.error_bound() + 1e-15


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=120))
    for loss in LOSSES:
        check_steps(loss)
        check_labels_weights_and_masks(loss)
        check_a_nan_on_one_rank(loss)
        check_fit_and_resume(loss, sys.argv[1])
    for loss in BILEVEL if find_spec("triton") else []:
        check_labels_weights_and_masks(loss, backend=["triton", "torch"][dist.get_rank()])
    check_the_grid("triton" if dist.get_rank() and find_spec("triton") else "torch")
    check_a_sharded_model(sys.argv[1])
    if find_spec("torchmetrics"):
        check_the_streaming_metric()
    print("checked")
    dist.destroy_process_group()
