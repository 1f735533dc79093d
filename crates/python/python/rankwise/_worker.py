"""What the processes that `spawn` starts run."""

import contextlib
import pickle
import sys
import traceback
from typing import NamedTuple

from rankwise import __main__ as command
from rankwise._errors import UNFINISHED, Error, blame
from rankwise._lifetime import failure, init


class Failure(NamedTuple):
    how: str
    traceback: str
    pickled: bytes
    """Empty if the exception cannot be pickled."""

    def to_error(self, rank: int) -> Error:
        raised = None
        with contextlib.suppress(Exception):
            raised = pickle.loads(self.pickled)
        error = blame(rank, self.how, raised)
        error.add_note(f"\nOn rank {rank}:\n{self.traceback.rstrip()}")
        return error


Outcome = bytes | Failure
"""A pickled result, or why there is none."""


def launch() -> None:
    """The `rankwise` command, which ends its job if the caller of `spawn` is killed."""
    import ctypes
    import signal

    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, ctypes.c_ulong(signal.SIGKILL))
    command.main()


def work() -> None:
    import fcntl

    import cloudpickle

    task, outcomes = sys.argv[1:]
    world = init()
    outcome: Outcome
    try:
        with open(task, "rb") as file:
            sys.path[:], sys.argv[:] = pickle.load(file)
            unpickler = pickle.Unpickler(file)
            fn, takes_world, args = unpickler.load()
            vars(sys.modules["__main__"]).update(unpickler.load())
        outcome = cloudpickle.dumps(fn(world, *args) if takes_world else fn(*args))
    except BaseException as error:  # noqa: BLE001
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(error)
        how = failure(error) or UNFINISHED
        outcome = Failure(how, traceback.format_exc(), pickled)
    with open(outcomes, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        pickle.dump((world.rank, outcome), file)
    if isinstance(outcome, Failure):
        world.abort(outcome.how)
        sys.exit(1)
