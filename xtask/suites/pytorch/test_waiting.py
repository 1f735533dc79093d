"""Calls with async_op=True, and their futures."""

import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from forking import DEADLINE_SECONDS, run

import rankwise


def until(holds):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def test_a_call_returns_before_its_peers_come_and_ends_with_nobody_waiting():
    def body(rank, size):
        own, pieces = torch.full([1 << 20], rank + 1.0), [torch.zeros(5) for _ in range(size)]
        if rank > 0:
            dist.recv(torch.zeros(1), 0)
        work = dist.all_reduce(own, async_op=True)
        dist.all_gather(pieces, torch.full([5], rank + 1.0), async_op=True)
        if rank == 0:
            assert not work.is_completed()
            for peer in range(1, size):
                dist.send(torch.zeros(1), peer)
        until(lambda: [piece[-1] for piece in pieces] == [1, 2, 3])
        assert own.eq(6).all()
        assert work.is_completed()
        assert work.is_success()
        assert work.result()[0] is own

    run(3, body)


def test_a_barrier_ends_the_calls_before_it():
    def body(rank, size):
        means = [torch.full([1000], rank + step, dtype=torch.float16) for step in range(50)]
        for mean in means:
            dist.all_reduce(mean, dist.ReduceOp.AVG, async_op=True)
        dist.barrier()
        assert [mean[-1] for mean in means] == list(range(1, 51))

    run(3, body)


def test_a_callback_may_wait_for_later_calls():
    def body(rank, size):
        first, second = torch.ones(1 << 18), torch.full([1 << 18], 2.0)
        go = threading.Event()

        def chain(done):
            go.wait()
            total = done.value()[0] + later.wait()[0]
            return dist.all_reduce(total, async_op=True).get_future().wait()[0]

        if rank > 0:
            dist.recv(torch.zeros(1), 0)
            go.set()
        earlier = dist.all_reduce(first, async_op=True).get_future()
        later = dist.all_reduce(second, async_op=True).get_future()
        chained = earlier.then(chain)
        if rank == 0:
            go.set()
            dist.send(torch.zeros(1), 1)
        assert chained.wait().eq(12).all()

    run(2, body)


def test_a_wait_that_runs_out_leaves_the_call_going():
    def body(rank, size):
        own, note = torch.ones(3), torch.zeros(1)
        if rank == 0:
            works = [dist.all_reduce(own, async_op=True), dist.irecv(note)]
            for work in works:
                with pytest.raises(rankwise.TimeoutError, match="timed out"):
                    work.wait(timedelta(milliseconds=20))
            dist.send(torch.zeros(1), 1)
            assert works[0].wait(timedelta(seconds=DEADLINE_SECONDS))
            assert works[1].get_future().wait()[0].item() == 7
            assert works[1]._source_rank() == 1
        else:
            dist.recv(note, 0)
            dist.all_reduce(own)
            dist.send(note + 7, 0)
        assert own.tolist() == [2, 2, 2]

    run(2, body)


def test_an_error_reaches_the_work_and_its_future():
    def body(rank, size):
        work = dist.all_reduce(torch.ones(2 + rank), async_op=True)
        with pytest.raises(RuntimeError, match="ranks disagree"):
            work.get_future().wait()
        with pytest.raises(rankwise.MismatchError, match=r"test_waiting\.py:\d+"):
            work.wait()
        assert not work.is_success()
        assert isinstance(work.exception(), rankwise.MismatchError)

    run(2, body)


def test_the_profiler_sees_calls():
    def body(rank, size):
        with torch.autograd.profiler.profile() as profile:
            dist.all_reduce(torch.ones(1))
            dist.send(torch.ones(1), 1) if rank == 0 else dist.recv(torch.ones(1), 0)
        names = [event.name for event in profile.function_events if "rankwise" in event.name]
        assert names == ["rankwise:all_reduce", ["rankwise:send", "rankwise:recv"][rank]]

    run(2, body)
