"""Callbacks and `await` for non-blocking calls. One thread, started at need, serves them all."""

import asyncio
import contextlib
import os
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

from rankwise._native import Pending, next_listener

T = TypeVar("T")

_starting = threading.Lock()
_served_process: int | None = None


def _serve() -> None:
    while True:
        try:
            next_listener()()
        except Exception:  # noqa: BLE001
            threading.excepthook(threading.ExceptHookArgs((*sys.exc_info(), None)))


def _listen(pending: Pending[T], listener: Callable[[], object]) -> None:
    global _served_process
    with _starting:
        if _served_process != os.getpid():
            threading.Thread(target=_serve, name="rankwise-callbacks", daemon=True).start()
            _served_process = os.getpid()
    pending._listen(listener)


def add_done_callback(pending: Pending[T], callback: Callable[[Pending[T]], object]) -> None:
    if pending.is_done():
        callback(pending)
    else:
        _listen(pending, lambda: add_done_callback(pending, callback))


async def result(pending: Pending[T]) -> T:
    loop, stirred = asyncio.get_running_loop(), asyncio.Event()

    def stir() -> None:
        # The loop may have closed since.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(stirred.set)

    while not pending.is_done():
        stirred.clear()
        _listen(pending, stir)
        await stirred.wait()
    return pending.wait()
