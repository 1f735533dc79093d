"""A job of two ranks: under torchrun, or spawned to meet at the URL that is its argument."""

import sys

import torch
import torch.distributed as dist

import rankwise.torch


def add_up(rank: int) -> None:
    total = dist.all_reduce(torch.tensor([rank + 1]), async_op=True).get_future().wait()[0]
    if rank == 0:
        print("the sum is", total.item(), flush=True)


def spawned(rank: int, url: str) -> None:
    dist.init_process_group("rankwise", url, rank=rank, world_size=2)
    add_up(rank)
    dist.all_reduce(torch.ones(1 << 20), async_op=True).get_future()


def launched() -> None:
    dist.init_process_group("rankwise")
    add_up(dist.get_rank())
    if dist.get_rank() == 1:
        raise ValueError("the loss is NaN")
    try:
        dist.barrier()
    except rankwise.RankFailedError as error:
        print(error, flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        torch.multiprocessing.spawn(spawned, (sys.argv[1],), nprocs=2)
    else:
        launched()
