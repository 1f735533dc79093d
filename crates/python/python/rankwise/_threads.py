"""Worlds whose ranks are threads."""

import threading
from collections.abc import Callable
from typing import TypeVar

from rankwise._errors import UNFINISHED, Error, blame, first_cause
from rankwise._lifetime import failure
from rankwise._native import World, run_threads

T = TypeVar("T")


def threads(size: int, fn: Callable[[World], T]) -> list[T]:
    """Runs `fn(world)` on `size` threads of this process, each a rank.

    Gives the results in rank order, or raises the first cause. The ranks take turns at running
    Python, so this suits tests, and work that NumPy does.
    """
    return run(None, size, fn)


def run(parent: World | None, count: int, fn: Callable[[World], T]) -> list[T]:
    results: dict[int, T] = {}
    failures: dict[int, Error] = {}
    worlds: list[World] = []
    stopped: list[str] = []
    refusals: list[BaseException] = []
    ended = threading.Event()

    def rank(world: World) -> None:
        worlds.append(world)
        try:
            if stopped:
                world.abort(stopped[0])
            results[world.rank] = fn(world)
            world.close()
        except BaseException as error:  # noqa: BLE001
            how = failure(error) or UNFINISHED
            failures[world.rank] = blame(world.rank, how, error)
            world.abort(how)

    def supervise() -> None:
        try:
            run_threads(parent, count, rank)
        except BaseException as error:  # noqa: BLE001
            refusals.append(error)
        finally:
            ended.set()

    # Only this thread may hear of Ctrl-C, so it stays free to pass that on.
    threading.Thread(target=supervise, name="rankwise-threads", daemon=True).start()
    try:
        ended.wait()
    except BaseException as error:
        stopped.append(f"was interrupted by {type(error).__name__}")
        for world in worlds:
            world.abort(stopped[0])
        if parent is not None and not worlds:
            parent.abort(stopped[0])
        ended.wait()
        raise
    if failures:
        raise first_cause(failures)
    if refusals:
        raise refusals[0]
    return [results[number] for number in sorted(results)]
