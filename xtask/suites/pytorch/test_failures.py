"""Mistakes, deaths and time-outs: an error on each rank, where Gloo may hang or mix data up."""

import os
import signal
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from forking import on_two_hosts, run
from torch import ones
from torch.distributed import ReduceOp

import rankwise

REFUSED = [
    (
        "only CPU tensors, and this one is on meta",
        lambda g: dist.all_reduce(ones(2).to("meta"), group=g),
    ),
    ("only CPU", lambda g: dist.all_gather([ones(1).to("meta")] * 3, ones(1), g, async_op=True)),
    ("dense tensors", lambda g: dist.broadcast(ones(2).to_sparse(), 0, g)),
    ("BAND does not apply to torch.float32", lambda g: dist.all_reduce(ones(2), ReduceOp.BAND, g)),
    ("share memory", lambda g: dist.all_reduce(ones(1).expand(4), group=g)),
    ("each of 3 ranks, not 2", lambda g: dist.all_gather([ones(1), ones(1)], ones(1), g)),
    ("not 3 ranks times", lambda g: dist.all_gather_into_tensor(ones(5), ones(2), g)),
    (
        "mix torch.float32 and",
        lambda g: dist.reduce_scatter_tensor(ones(1).int(), ones(3), group=g),
    ),
    ("do not divide equally", lambda g: dist.all_to_all_single(ones(4), ones(4), group=g)),
    ("do not share 3 rows", lambda g: dist.all_to_all_single(ones(3), ones(3), [], [1, 1, 2], g)),
    ("root 3 is not one of", lambda g: g.broadcast(ones(1), 3)),
]


def test_arguments_that_all_ranks_get_wrong_are_refused_and_the_group_goes_on():
    def body(rank, size):
        for words, call in REFUSED:
            with pytest.raises(rankwise.InvalidArgumentError, match=words):
                call(dist.group.WORLD)
        own = ones(1)
        dist.all_reduce(own)
        assert own.item() == size

    run(3, body)


def test_arguments_that_one_rank_gets_wrong_fail_its_peers_with_the_reason():
    def body(rank, size):
        for words, call in REFUSED:
            group = dist.new_group()
            if rank == 1:
                with pytest.raises(rankwise.InvalidArgumentError, match=words):
                    call(group)
            # Rank 1's next call must not be taken for the one that it was refused.
            with pytest.raises(rankwise.MismatchError, match=rf"test_failures\.py:\d+.*{words}"):
                dist.all_reduce(ones(2), group=group)

    run(3, body)


def test_ranks_that_disagree_all_fail_and_keep_their_tensors():
    calls = [
        lambda odd, own, g: dist.all_reduce(own[: 5 + odd], group=g),
        lambda odd, own, g: dist.all_reduce(own.view(2 + odd, -1), group=g),
        lambda odd, own, g: dist.all_reduce(own.half() if odd else own.bfloat16(), group=g),
        lambda odd, own, g: dist.all_reduce(own, ReduceOp.AVG if odd else ReduceOp.SUM, g),
        lambda odd, own, g: dist.all_reduce(ones(4 + odd).to_sparse(), group=g),
        lambda odd, own, g: dist.broadcast(own, odd, g),
        lambda odd, own, g: dist.all_gather(list(own[: 3 + 3 * odd].chunk(3)), ones(1 + odd), g),
        lambda odd, own, g: dist.barrier(g) if odd else dist.all_reduce(own, group=g),
    ]

    def body(rank, size):
        for call in calls:
            own, group = torch.arange(6.0), dist.new_group()
            with pytest.raises(rankwise.MismatchError, match=r"test_failures\.py:\d+"):
                call(int(rank == 2), own, group)
            assert own.tolist() == list(range(6))

    run(3, body)


def test_a_refused_message_fails_the_peer_that_waits_for_it():
    def body(rank, size):
        sending, receiving = dist.new_group(), dist.new_group()
        if rank == 0:
            with pytest.raises(rankwise.InvalidArgumentError, match="only CPU"):
                dist.isend(ones(1).to("meta"), 1, sending)
            with pytest.raises(rankwise.Error, match="only CPU"):
                dist.send(ones(1), 1, sending)
            with pytest.raises(rankwise.InvalidArgumentError, match="not -1"):
                dist.irecv(ones(1), group=receiving, tag=-1)
        else:
            with pytest.raises(rankwise.RankFailedError, match="rank 0 cannot call send"):
                dist.recv(ones(1), 0, sending)
        dist.barrier()

    run(2, body)


@pytest.mark.parametrize("variables", [lambda rank: {}, on_two_hosts])
@pytest.mark.parametrize("unit", [1, 50_000])
def test_uneven_sizes_that_do_not_fit_fail_all_ranks_though_their_total_does(unit, variables):
    def single(out, sizes, rank, **options):
        return dist.all_to_all_single(out, ones(3 * right[rank]), sizes, **options)

    def listed(out, sizes, rank, **options):
        return dist.all_to_all(list(out.split(sizes)), [ones(right[rank])] * 3, **options)

    def gathered(out, sizes, rank, **options):
        return dist.all_gather(list(out.split(sizes)), ones(right[rank]), **options)

    def body(rank, size):
        for call in [single, listed, gathered]:
            out, group = torch.arange(6.0 * unit), dist.new_group()
            with pytest.raises(rankwise.MismatchError, match=f"{2 * unit} rows from rank 0"):
                call(out, wrong if rank == 2 else right, rank, group=group, async_op=True).wait()
            assert torch.equal(out, torch.arange(6.0 * unit))

    right, wrong = [unit, 2 * unit, 3 * unit], [2 * unit, unit, 3 * unit]
    run(3, body, variables=variables)


@pytest.mark.parametrize("variables", [lambda rank: {}, on_two_hosts])
def test_a_killed_rank_fails_those_who_wait_in_any_group(variables):
    def body(rank, size):
        groups = [dist.group.WORLD, dist.new_group([1, 2])]
        dist.barrier()
        if rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(rankwise.RankFailedError):
            dist.all_reduce(ones(1), group=groups[rank // 2], async_op=True).wait()

    run(3, body, doomed=[1], variables=variables)


def test_an_abort_fails_the_peers():
    def body(rank, size):
        group = dist.new_group()
        if rank == 0:
            dist.distributed_c10d._abort_process_group(group)
        else:
            with pytest.raises(rankwise.RankFailedError, match="rank 0 aborted"):
                dist.barrier(group)
        dist.barrier()

    run(2, body)


def test_each_kind_of_time_out_names_the_missing_ranks():
    short = timedelta(milliseconds=50)
    waits = [
        lambda group: dist.monitored_barrier(group, short),
        lambda group: dist.barrier(group, timeout=short),
        lambda group: dist.barrier(group, timeout=short, async_op=True).wait(),
        lambda group: (group.set_timeout(short), dist.all_reduce(ones(1), group=group)),
    ]

    def body(rank, size):
        groups = [dist.new_group() for _ in waits]
        dist.monitored_barrier()
        if rank > 0:
            # Waiting in a call of Rankwise's instead would be a deadlock.
            dist.group.WORLD.get_group_store().get("done")
        else:
            for wait, group in zip(waits, groups, strict=True):
                with pytest.raises(rankwise.TimeoutError, match="for ranks 1-2"):
                    wait(group)
            dist.group.WORLD.get_group_store().set("done", "")
        dist.barrier()

    run(3, body)


def test_a_deadlock_across_two_groups_is_reported():
    def body(rank, size):
        groups = [dist.group.WORLD, dist.new_group()]
        with pytest.raises(rankwise.DeadlockError):
            dist.barrier(groups[rank])

    run(2, body)
