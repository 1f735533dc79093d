"""Times calls of ``torch.distributed`` on request: ``serve.py BACKEND RANKS``.

It speaks the lines of ``crates/cli/src/bench/serve.rs``, and times as ``crates/timing`` does.
"""

import math
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch._dynamo  # Optimisers import it at their first use.
import torch.distributed as dist
from torch import nn

import rankwise
import rankwise.torch

LOOP_TIMED_BYTES = 1024
WARM_UP_SHARE = 0.25
MIN_CALLS = 6
#: The model of a training step has this many square layers, and each rank this many samples.
LAYERS, BATCH = 8, 32


@dataclass
class Case:
    prepare: Callable[[], object]
    call: Callable[[], object]
    verify: Callable[[], bool]
    is_loop_timed: bool = False


def all_reduce(size: int) -> Case:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    ramp = torch.arange(size // 8, dtype=torch.float64)
    data, calls = torch.empty_like(ramp), 0

    def prepare() -> None:
        nonlocal calls
        calls += 1
        torch.add(ramp, calls + rank, out=data)

    def verify() -> bool:
        return bool(torch.equal(data, ranks * (ramp + calls) + sum(range(ranks))))

    return Case(prepare, lambda: dist.all_reduce(data), verify, size <= LOOP_TIMED_BYTES)


def training_step(size: int, wrap: Callable[[nn.Module], nn.Module]) -> Case:
    """A step of SGD on a perceptron whose float32 weights take about `size` bytes."""
    width = max(1, math.isqrt(size // (4 * LAYERS)))
    layers = [layer for _ in range(LAYERS) for layer in (nn.Linear(width, width), nn.Tanh())]
    model = wrap(nn.Sequential(*layers))
    optimiser, batch = torch.optim.SGD(model.parameters(), lr=0.01), torch.empty(BATCH, width)

    def step() -> None:
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    def verify() -> bool:
        own = nn.utils.parameters_to_vector(model.parameters()).detach()
        first = own.clone()
        dist.broadcast(first, 0)
        return bool(torch.equal(own, first))

    return Case(batch.normal_, step, verify)


CASES: dict[str, Callable[[int], Case]] = {
    "all-reduce": all_reduce,
    "ddp-step": lambda size: training_step(size, nn.parallel.DistributedDataParallel),
}


def slowest(seconds: float) -> float:
    times = torch.tensor([seconds], dtype=torch.float64)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(times)


def time_calls(case: Case, calls: int) -> float:
    dist.barrier()
    start, spent = time.perf_counter(), 0.0
    for _ in range(calls):
        case.prepare()
        if case.is_loop_timed:
            case.call()
            continue
        dist.barrier()
        start = time.perf_counter()
        case.call()
        spent += time.perf_counter() - start
    return time.perf_counter() - start if case.is_loop_timed else spent


def measure(case: Case, seconds: float) -> tuple[float, int]:
    # DDP lays its buckets out anew in its second step.
    time_calls(case, 3)
    calls, spent = 1, 0.0
    while spent < WARM_UP_SHARE * seconds:
        calls, start = 2 * calls, time.perf_counter()
        time_calls(case, calls)
        batch = slowest(time.perf_counter() - start)
        spent += batch
    calls = max(MIN_CALLS, math.ceil(seconds / batch * calls))
    mean = slowest(time_calls(case, calls)) / calls
    if not case.verify():
        raise RuntimeError(f"rank {dist.get_rank()} has a wrong result")
    dist.barrier()
    return mean, calls


def serve(backend: str, rank: int, ranks: int, store: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=ranks)
    version = rankwise.__version__ if backend == "rankwise" else torch.__version__
    dist.barrier()
    if rank == 0:
        print("ready", ranks, version, flush=True)
    while True:
        request = [sys.stdin.readline() if rank == 0 else ""]
        dist.broadcast_object_list(request)
        if not request[0].strip():
            break
        name, size, seconds = request[0].split()
        mean, calls = measure(CASES[name](int(size)), float(seconds))
        if rank == 0:
            print("timed", mean, calls, flush=True)
    dist.destroy_process_group()


def main() -> None:
    """Forks the ranks, which is much quicker than having each import PyTorch."""
    backend, ranks = sys.argv[1], int(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        store, fork = f"{folder}/store", multiprocessing.get_context("fork")
        for rank in range(1, ranks):
            fork.Process(target=serve, args=(backend, rank, ranks, store), daemon=True).start()
        serve(backend, 0, ranks, store)


if __name__ == "__main__":
    main()
