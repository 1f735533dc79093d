"""Training on several ranks gives the model that one process gets from the whole batch."""

import copy
import os
import signal

import pytest
import torch
import torch.distributed as dist
from forking import noise, on_two_hosts, run
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel


class Model(nn.Module):
    def __init__(self, seed, sparse=False):
        super().__init__()
        torch.manual_seed(seed)
        self.table = nn.Embedding(100, 16, sparse=sparse)
        self.layers = nn.Sequential(nn.Linear(16, 200), nn.Tanh(), nn.Linear(200, 200), nn.Tanh())
        self.head = nn.Linear(200, 1)
        self.double()

    def forward(self, words):
        return self.head(self.layers(self.table(words)))


def train(model, ranks, optimiser=None):
    """Five steps, each on the samples of `ranks`."""
    optimiser = optimiser or torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(5):
        words = torch.cat([noise(10 * step + rank, (8,), torch.int64) for rank in ranks])
        optimiser.zero_grad()
        (model(words)[:, 0] - words.double().sin()).square().mean().backward()
        optimiser.step()


def assert_trained(parameters, size):
    alone = Model(0)
    untrained = copy.deepcopy(alone)
    train(alone, range(size))
    for own, due, old in zip(parameters, alone.parameters(), untrained.parameters(), strict=True):
        assert not torch.equal(due, old)
        torch.testing.assert_close(own, due, rtol=0, atol=1e-13)


def assert_alike_on_all_ranks(model):
    own = nn.utils.parameters_to_vector(model.parameters()).detach()
    first = own.clone()
    dist.broadcast(first, 0)
    assert torch.equal(own, first)


@pytest.mark.parametrize(("size", "variables"), [(2, lambda rank: {}), (5, on_two_hosts)])
def test_distributed_data_parallel(size, variables):
    settings = [
        {},
        {"bucket_cap_mb": 0.01, "gradient_as_bucket_view": True},
        {"find_unused_parameters": True},
        {"static_graph": True},
    ]

    def body(rank, size):
        for index, setting in enumerate(settings):
            # Each rank starts from other weights, which DDP must replace with rank 0's.
            model = DistributedDataParallel(Model(rank, sparse=index == 0), **setting)
            if index == 1:
                model.register_comm_hook(None, default_hooks.allreduce_hook)
            train(model, [rank])
            assert_trained(model.parameters(), size)
            assert_alike_on_all_ranks(model)

    run(size, body, variables=variables)


def test_a_hook_that_waits_in_its_callbacks():
    def body(rank, size):
        model = DistributedDataParallel(Model(rank))
        state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        train(model, [rank])
        assert state.compression_stats()[0] > 1
        assert_alike_on_all_ranks(model)

    run(3, body)


def test_sharded_optimiser_and_sharded_model():
    def body(rank, size):
        model = DistributedDataParallel(Model(rank))
        train(model, [rank], ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=0.1))
        assert_trained(model.parameters(), size)
        model, mesh = Model(0), init_device_mesh("cpu", (size,))
        fully_shard(model.layers, mesh=mesh)
        train(fully_shard(model, mesh=mesh), [rank])
        assert_trained([shard.full_tensor() for shard in model.parameters()], size)

    run(3, body)


def test_compiled_code():
    def chatter(own, rank):
        own = own * 2
        dist.all_reduce(own, async_op=True).wait()
        dist.barrier()
        work = dist.isend(own + rank, 1 - rank)
        dist.recv(own, 1 - rank)
        work.wait()
        dist.all_reduce(own)
        return own + 1

    def body(rank, size):
        model = DistributedDataParallel(Model(rank))
        train(torch.compile(model, backend="eager"), [rank])
        assert_trained(model.parameters(), size)
        assert torch.compile(chatter, backend="eager")(torch.ones(1), rank).item() == 10

    run(2, body)


def test_a_death_in_training_is_an_error_from_backward():
    def body(rank, size):
        model = DistributedDataParallel(Model(rank))
        loss = model(torch.tensor([1])).sum()
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(RuntimeError, match="RankFailedError: rank 1"):
            loss.backward()

    run(3, body, doomed=[1])
