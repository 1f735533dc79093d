"""Collective communication for SPMD programs: N ranks run one program, and broadcast, scatter,
gather and reduce NumPy arrays and Python objects.

    import rankwise

    with rankwise.init() as world:
        total = world.all_reduce(world.rank)

Start that with `rankwise run -n 4 python program.py`, or run a function on several processes with
`rankwise.spawn`.
"""

import os
from typing import TYPE_CHECKING, Any

from rankwise import _native
from rankwise._errors import (
    DeadlockError,
    Error,
    InvalidArgumentError,
    LaunchError,
    MismatchError,
    RankFailedError,
    ResourcesError,
    RevokedError,
    TimeoutError,
)
from rankwise._lifetime import init
from rankwise._native import (
    HELD_BYTES,
    Accumulator,
    Counter,
    Envelope,
    Halo,
    Mesh,
    MeshWorld,
    Pending,
    Route,
    World,
    partition,
)
from rankwise._spawn import spawn
from rankwise._threads import threads

if TYPE_CHECKING:
    from rankwise._dtypes import bfloat16 as bfloat16

__all__ = [
    "HELD_BYTES",
    "Accumulator",
    "Counter",
    "DeadlockError",
    "Envelope",
    "Error",
    "Halo",
    "InvalidArgumentError",
    "LaunchError",
    "Mesh",
    "MeshWorld",
    "MismatchError",
    "Pending",
    "RankFailedError",
    "ResourcesError",
    "RevokedError",
    "Route",
    "TimeoutError",
    "World",
    "init",
    "partition",
    "spawn",
    "threads",
]
__version__ = _native.__version__

# Errors cite the innermost line whose file does not start with one of these.
_library_paths = _native.library_paths
_library_paths.append(os.path.dirname(__file__) + os.sep)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # NumPy starts threads when it is imported, so that is put off.
        if name == "bfloat16":
            from rankwise._dtypes import bfloat16

            return bfloat16
        raise AttributeError(f"module 'rankwise' has no attribute {name!r}")
