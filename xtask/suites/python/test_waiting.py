"""Non-blocking calls, and other threads during a wait."""

import asyncio
import concurrent.futures
import contextlib
import gc
import queue
import threading
import time
import weakref

import numpy as np
import pytest
from samples import same, sample, tree

import rankwise


@pytest.mark.ranks(2)
@pytest.mark.parametrize("how", ["barrier", "receive_object", "pending"])
def test_a_wait_lets_other_threads_run_and_uses_no_cpu(world, how):
    """The wait ends only if another thread of the same rank gets to run."""
    side = world.duplicate()
    if world.rank == 1:
        side.receive(0)
        world.send_object(None, 0) if how == "receive_object" else world.barrier()
        return
    timer = threading.Timer(0.4, side.send, (0, 1))
    timer.start()
    before = time.thread_time()
    {
        "barrier": world.barrier,
        "receive_object": lambda: world.receive_object(1),
        "pending": lambda: world.start_barrier().wait(),
    }[how]()
    assert time.thread_time() - before < 0.1
    timer.join()


def test_threads_use_groups_of_their_own_at_once(world):
    def work(group, seed):
        for length in [1, 50_000] * 10:
            inputs = [sample(seed + r, (length,)) for r in range(3)]
            op = (lambda a, b: a + b) if seed % 2 else "sum"
            pending = group.start_all_reduce(inputs[group.rank], op)
            assert group.all_gather_object(seed) == [seed] * 3
            same(pending.wait(), tree(inputs, np.add))

    groups = [world.duplicate() for _ in range(4)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, groups, range(4)))


def test_a_call_goes_on_while_python_computes(world):
    a = sample(world.rank, (2_000_000,))
    done = queue.SimpleQueue()
    pending = world.start_all_reduce(a, out=a)
    pending.add_done_callback(done.put)
    assert done.get(timeout=60) is pending
    assert pending.is_done()
    same(a, tree([sample(r, a.shape) for r in range(3)], np.add))
    assert pending.wait() is pending.wait() is a


def test_many_threads_wait_for_one_call(world):
    time.sleep(0.05 * world.rank)
    pending = world.start_all_gather([world.rank])
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: pending.wait(), range(4)))
    assert all(result is results[0] for result in results)
    same(results[0], np.arange(3))


def test_await(world):
    async def receive(tag):
        return await world.start_receive((world.rank - 1) % 3, tag)

    async def main():
        receiving = asyncio.gather(*map(receive, range(40)))
        await asyncio.sleep(0.02)
        for tag in reversed(range(40)):
            await world.start_send(10 * tag, (world.rank + 1) % 3, tag)
        assert await receiving == list(range(0, 400, 10))

    asyncio.run(main())


def test_a_dropped_call_keeps_its_arrays_and_a_dropped_receive_is_taken_back(world):
    out = np.zeros(200_000)
    world.start_all_reduce(sample(world.rank, out.shape), lambda a, b: a + b, out=out)
    world.start_receive(world.rank)
    gc.collect()
    world.barrier()
    same(out, tree([sample(r, out.shape) for r in range(3)], np.add))
    world.send(5, world.rank)
    assert world.receive(world.rank) == 5


def test_closing_finishes_sends_but_does_not_wait_for_receives(world):
    group, payload = world.duplicate(), sample(0, (500_000,))
    if world.rank == 0:
        kept = [group.start_receive(1), group.start_send(payload, 1)]
        group.close()
        with pytest.raises(rankwise.InvalidArgumentError, match="closed"):
            kept[0].wait()
    world.barrier()
    if world.rank == 1:
        same(group.receive(0), payload)


def test_a_failed_call_does_not_keep_its_frame_alive(world):
    def fail():
        local, pending = np.zeros(1), world.start_all_reduce(np.zeros(world.rank))
        with contextlib.suppress(rankwise.MismatchError):
            pending.wait()
        return weakref.ref(local)

    local = fail()
    gc.collect()
    assert local() is None
