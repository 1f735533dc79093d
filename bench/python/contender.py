"""Times calls from Python on request: ``contender.py mpi4py|processes|alloc``, under a launcher.

It speaks the lines of ``crates/cli/src/bench/serve.rs``, and times as ``crates/timing`` does. A
case is source text, which goes into the timed loop with no function call round it.
"""

import dataclasses
import math
import os
import signal
import sys
import time
from typing import Any

# A rank that waits inside MPI spins, so between cases the others sleep until they get this. It is
# blocked before an import can start a thread.
WAKE = signal.SIGUSR1
signal.pthread_sigmask(signal.SIG_BLOCK, [WAKE])

import numpy as np

LOOP_TIMED_BYTES = 1024
WARM_UP_SHARE = 0.25
MIN_CALLS = 6


@dataclasses.dataclass
class Progress:
    """An object that only `pickle` knows how to write."""

    rank: int
    loss: float


@dataclasses.dataclass
class Case:
    rankwise: str
    mpi4py: str
    #: What must hold after the last call.
    check: str
    #: Writes a new input. With an unchanged one, peers would read lines that they already hold.
    prepare: str = "pass"


REWRITE = "memory[:] = source"
CASES = {
    "all-reduce": Case(
        "world.all_reduce(a, out=a)",
        "world.Allreduce(IN_PLACE, a)",
        "np.array_equal(a, size * ramp + sum(range(size)))",
        REWRITE,
    ),
    "all-gather-object": Case(
        "found = world.all_gather_object(status)",
        "found = world.allgather(status)",
        "found == [{**status, 'rank': peer} for peer in range(size)]",
    ),
    "all-gather-instance": Case(
        "found = world.all_gather_object(progress)",
        "found = world.allgather(progress)",
        "found == [Progress(peer, 0.25) for peer in range(size)]",
    ),
    "all-reduce-number": Case(
        "found = world.all_reduce(0.5)", "found = world.allreduce(0.5)", "found == size / 2"
    ),
    "barrier": Case("world.barrier()", "world.Barrier()", "True"),
    "send-receive": Case(
        "world.send_receive(a, after, before, 0, b)",
        "world.Sendrecv(a, after, 0, b, before)",
        "np.array_equal(b, ramp + before)",
        REWRITE,
    ),
    "broadcast-object": Case(
        "found = world.broadcast_object(holder)",
        "found = out_of_band.bcast(holder)",
        "np.array_equal(found['array'], ramp)",
        REWRITE,
    ),
}

LOOP_TIMED = """
def time_calls(calls):
    barrier()
    start = clock()
    for _ in range(calls):
        {prepare}
        {call}
    return clock() - start, {check}
"""
CALL_TIMED = """
def time_calls(calls):
    spent = 0.0
    for _ in range(calls):
        {prepare}
        barrier()
        start = clock()
        {call}
        spent += clock() - start
    return spent, {check}
"""


class Library:
    def __init__(self, name: str) -> None:
        self.name, self.zeros = name, np.zeros
        self.world: Any
        self.names: dict[str, Any] = {}
        if name == "mpi4py":
            import mpi4py

            mpi4py.rc.thread_level = "single"
            from mpi4py import MPI
            from mpi4py.util import pkl5

            self.world, self.version = MPI.COMM_WORLD, mpi4py.__version__
            self.gather, self.barrier = self.world.allgather, self.world.Barrier
            self.names = {"IN_PLACE": MPI.IN_PLACE, "out_of_band": pkl5.Intracomm(self.world)}
        else:
            import rankwise

            self.world, self.version = rankwise.init(), rankwise.__version__
            self.gather, self.barrier = self.world.all_gather_object, self.world.barrier
            self.zeros = self.world.alloc if name == "alloc" else np.zeros

    def compile(self, case: Case, size_in_bytes: int) -> Any:
        """Gives a function that makes some calls, and gives their time and the check's result."""
        rank, size = self.world.rank, self.world.size
        ramp = np.arange(size_in_bytes // 8, dtype=np.float64)
        a, b = self.zeros(len(ramp)), self.zeros(len(ramp))
        names = {
            **self.names,
            "np": np,
            "Progress": Progress,
            "clock": time.perf_counter,
            "world": self.world,
            "barrier": self.barrier,
            "size": size,
            "after": (rank + 1) % size,
            "before": (rank - 1) % size,
            "a": a,
            "b": b,
            "ramp": ramp,
            "memory": a.data,
            "source": (ramp + rank).data,
            "holder": {"array": a},
            "status": {"rank": rank, "loss": 0.25, "phase": "train"},
            "progress": Progress(rank, 0.25),
        }
        loop = LOOP_TIMED if size_in_bytes <= LOOP_TIMED_BYTES else CALL_TIMED
        call = case.mpi4py if self.name == "mpi4py" else case.rankwise
        exec(loop.format(prepare=case.prepare, call=call, check=case.check), names)  # noqa: S102
        return names["time_calls"]

    def measure(self, case: Case, size_in_bytes: int, seconds: float) -> tuple[float, int]:
        time_calls = self.compile(case, size_in_bytes)
        time_calls(2)
        calls, spent = 1, 0.0
        while spent < WARM_UP_SHARE * seconds:
            calls, start = 2 * calls, time.perf_counter()
            time_calls(calls)
            batch = max(self.gather(time.perf_counter() - start))
            spent += batch
        calls = max(MIN_CALLS, math.ceil(seconds / batch * calls))
        times, checks = zip(*self.gather(time_calls(calls)), strict=True)
        if not all(checks):
            raise RuntimeError(f"{case} gave a wrong result")
        return max(times) / calls, calls


def main() -> None:
    library = Library(sys.argv[1])
    processes, is_first = library.gather(os.getpid()), library.world.rank == 0
    if is_first:
        print("ready", len(processes), library.version, flush=True)
    while True:
        line = ""
        if is_first:
            line = sys.stdin.readline()
            for process in processes[1:]:
                os.kill(process, WAKE)
        else:
            signal.sigwait([WAKE])
        if not (request := library.gather(line)[0].split()):
            return
        mean, calls = library.measure(CASES[request[0]], int(request[1]), float(request[2]))
        if is_first:
            print("timed", mean, calls, flush=True)


if __name__ == "__main__":
    main()
