"""Runs a function as the ranks of a job. They are forked, since importing PyTorch takes seconds."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta

import torch
import torch._dynamo  # Optimisers and DDP import it at their first use.
import torch.distributed as dist

import rankwise.torch  # noqa: F401

DEADLINE_SECONDS = 60

# A pool of threads would not survive the forks.
torch.set_num_threads(1)


def fork(size: int, body: Callable[[int, str], None], doomed: Collection[int] = ()) -> None:
    """Runs ``body(rank, folder)`` in `size` processes. It must return in all but the `doomed`."""
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        ranks = [context.Process(target=body, args=(rank, folder)) for rank in range(size)]
        deadline = time.monotonic() + DEADLINE_SECONDS
        try:
            for process in ranks:
                process.start()
            for process in ranks:
                process.join(max(0, deadline - time.monotonic()))
            codes = [process.exitcode for process in ranks]
        finally:
            for process in ranks:
                process.kill()
    for rank, code in enumerate(codes):
        assert code is not None, f"rank {rank} hangs: {codes}"
        assert (code != 0) == (rank in doomed), f"the ranks exited with {codes}"


def run(
    size: int,
    body: Callable[[int, int], None],
    *,
    doomed: Collection[int] = (),
    variables: Callable[[int], Mapping[str, str]] = lambda rank: {},
) -> None:
    """Runs ``body(rank, size)`` on each rank of a default process group."""

    def member(rank: int, folder: str) -> None:
        os.environ.update(variables(rank))
        store, timeout = f"file://{folder}/store", timedelta(seconds=DEADLINE_SECONDS)
        dist.init_process_group("rankwise", store, timeout, size, rank)
        body(rank, size)
        dist.destroy_process_group()

    fork(size, member, doomed)


def on_two_hosts(rank: int) -> dict[str, str]:
    """Variables with which even and odd ranks talk by TCP on loopback."""
    return {
        "RANKWISE_HOST": str(rank % 2),
        "RANKWISE_SECRET": "a secret for this test only",
        "RANKWISE_INTERFACE": "127.0.0.1",
    }


def noise(seed: int, shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Elements that any rank can make again from `seed`."""
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point or dtype.is_complex:
        wide = torch.complex128 if dtype.is_complex else torch.float64
        return torch.randn(shape, generator=generator, dtype=wide).to(dtype)
    return torch.randint(0, 2 if dtype == torch.bool else 100, shape, generator=generator).to(dtype)
