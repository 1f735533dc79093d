"""The ways in which PyTorch starts a job, and makes and ends its groups."""

import gc
import os
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from forking import DEADLINE_SECONDS, fork, on_two_hosts, run
from test_waiting import until

import rankwise

PROGRAM = Path(__file__).with_name("program.py")


def total(group=None):
    """The sum of the members' ranks in the default group."""
    own = torch.tensor([dist.get_rank()])
    dist.all_reduce(own, group=group)
    return own.item()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=2 * DEADLINE_SECONDS
    )


def test_torchrun_and_an_uncaught_exception():
    # With a long interval, torchrun lets the peer report before it ends the job.
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    job = python("-m", "torch.distributed.run", *options, "--monitor-interval=2", PROGRAM)
    assert "the sum is 3" in job.stdout, job.stderr
    assert "rank 1 raised ValueError: the loss is NaN" in job.stdout, job.stderr


def test_spawned_ranks_that_never_destroy_their_group_end_quietly():
    job = python(PROGRAM, f"tcp://127.0.0.1:{free_port()}")
    # PyTorch's store warns if it finds no name for its clients' address.
    complaints = [line for line in job.stderr.splitlines() if "[c10d]" not in line]
    assert (job.returncode, job.stdout, complaints) == (0, "the sum is 3\n", [])


def test_a_store_serves_again_and_groups_leave_nothing_behind():
    def holdings():
        gc.collect()
        maps = Path("/proc/self/maps").read_text().count("memfd:rankwise")
        return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), maps

    def body(rank, folder):
        store, before = dist.FileStore(f"{folder}/store"), holdings()
        for size in (3, 3, 2, 3):
            if rank < size:
                dist.init_process_group("RankWise", store=store, rank=rank, world_size=size)
                group = dist.new_group()
                dist.all_reduce(torch.ones(1 << 18), async_op=True).get_future().wait()
                assert total(group) == total() == sum(range(size))
                dist.destroy_process_group()
                with pytest.raises(rankwise.Error, match="destroyed"):
                    group.barrier()
        until(lambda: holdings() == before)

    fork(3, body)


@pytest.mark.parametrize("variables", [lambda rank: {}, on_two_hosts])
def test_groups_overlap_and_only_their_members_need_ask(variables):
    def body(rank, size):
        lists = [[0, 1], [1, 2, 4], [3], [0, 2, 4], [0, 1]]
        groups = [dist.new_group(ranks) for ranks in lists]
        for ranks, group in zip(lists, groups, strict=True):
            if rank in ranks:
                assert (total(group), dist.get_backend(group)) == (sum(ranks), "rankwise")
                dist.destroy_process_group(group)
        if rank in (1, 3):
            group = dist.new_group([3, 1], use_local_synchronization=True, sort_ranks=False)
            pieces = [torch.tensor(0), torch.tensor(0)]
            dist.all_gather(pieces, torch.tensor(rank), group)
            assert pieces == [3, 1]
        assert total() == 10

    run(5, body, variables=variables)


def test_groups_live_beside_gloos():
    def body(rank, folder):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        for default, other in (("gloo", "rankwise"), ("cpu:rankwise", "gloo")):
            dist.init_process_group(default, f"file://{folder}/{other}", rank=rank, world_size=3)
            group = dist.new_group([0, 2], backend=other)
            dist.monitored_barrier()
            assert (total(), rank == 1 or total(group) == 2) == (3, True)
            dist.barrier()
            dist.destroy_process_group()

    fork(3, body)


def test_a_rank_that_never_comes_is_named():
    def body(rank, folder):
        with pytest.raises(rankwise.LaunchError, match="rank 1 did not come"):
            dist.init_process_group(
                "rankwise", f"file://{folder}/store", timedelta(seconds=0.1), 2, 0
            )

    fork(1, body)


def test_a_data_loaders_workers_are_harmless():
    def body(rank, size):
        for batch in torch.utils.data.DataLoader(range(4), batch_size=2, num_workers=1):
            own = batch.clone()
            dist.all_reduce(batch, async_op=True).get_future().wait()
            assert torch.equal(batch, size * own)

    run(2, body)
