"""What a call can raise."""

import builtins


class Error(RuntimeError):
    """A call has failed. The error sticks to its group: later calls there raise it again."""

    rank: int | None
    """The rank at fault, in the group where the call was made."""
    call: int | None
    """Which of the group's collective calls failed on this rank, counting from 1."""

    def __init__(self, message: str, rank: int | None = None, call: int | None = None) -> None:
        super().__init__(message)
        self.rank, self.call = rank, call


class MismatchError(Error):
    """The ranks did not all make the same call, or their arrays do not fit together."""


class InvalidArgumentError(Error, ValueError):
    """A rank's arguments are wrong in themselves."""


class RankFailedError(Error):
    """A rank that the call needs has raised, ended, or been killed."""


class DeadlockError(Error):
    """Ranks wait for each other, and none of them can ever go on."""


class TimeoutError(Error, builtins.TimeoutError):
    """A call waited longer than `World.set_timeout` allows."""


class LaunchError(Error):
    """The process could not join the job that started it."""


class ResourcesError(Error):
    """The system refused memory or a thread."""


class RevokedError(Error):
    """A rank has called `World.recover`, though nothing had failed."""


for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = "rankwise"

UNFINISHED = "exited before its function returned"


def blame(rank: int, how: str, raised: BaseException | None) -> Error:
    """What the caller of `spawn` or `threads` is told of an exception that ended a rank."""
    if isinstance(raised, Error):
        return raised
    error = RankFailedError(f"rank {rank} {how}", rank)
    error.__cause__ = raised
    return error


def first_cause(errors: dict[int, Error]) -> Error:
    """`errors` are in the order in which their ranks ended, but the first may be only a victim."""
    first = next(iter(errors.values()))
    if isinstance(first, RankFailedError) and first.rank is not None:
        return errors.get(first.rank, first)
    return first
