"""The signature of `spawn`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from rankwise._errors import Error, InvalidArgumentError, LaunchError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

T = TypeVar("T")


@overload
def spawn(
    fn: Callable[..., T],
    n: int,
    args: Iterable[Any] = (),
    *,
    timeout: float | None = None,
    keep_going: Literal[False] = False,
) -> list[T]: ...
@overload
def spawn(
    fn: Callable[..., T],
    n: int,
    args: Iterable[Any] = (),
    *,
    timeout: float | None = None,
    keep_going: bool,
) -> list[T | Error]: ...
def spawn(
    fn: Callable[..., Any],
    n: int,
    args: Iterable[Any] = (),
    *,
    timeout: float | None = None,
    keep_going: bool = False,
) -> list[Any]:
    """Runs `fn(world, *args)` on `n` new processes, and gives the results in rank order.

    `fn` may be a lambda or a closure, and from a script, a test or a notebook. What the ranks print
    goes to `sys.stdout` and `sys.stderr`. If a rank fails, the first cause is raised. With
    `keep_going` the others run on instead, and a failed rank's entry is its error. After `timeout`
    seconds the job is ended, with `TimeoutError`.
    """
    if sys.platform != "linux":
        raise LaunchError("spawn needs Linux; use rankwise.threads, or start processes by hand")
    if not callable(fn):
        raise InvalidArgumentError(f"spawn takes a function and then a number, not {fn!r} first")
    # What this needs takes longer to import than all the rest of the package.
    from rankwise._job import run

    return run(fn, n, tuple(args), timeout, keep_going)
