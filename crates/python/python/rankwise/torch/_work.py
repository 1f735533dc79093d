"""What a call with ``async_op=True`` returns, and the threads that see it to its end."""

import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from rankwise import _errors
from rankwise._native import Pending
from rankwise.torch._compiling import untraced
from rankwise.torch._plan import Plan

#: So many of a group's callbacks may wait at once for later calls.
_MOST_THREADS = 64


@untraced
class Work(dist.Work):  # type: ignore[misc]
    """A plan whose calls have been started. Any thread may wait for it."""

    def __init__(self, plan: Plan, calls: list[Pending[Any]], lane: "Lane | None") -> None:
        """A collective has its group's lane, and a message none."""
        super().__init__()
        self._plan, self._calls, self._lane = plan, calls, lane
        self._lock = threading.RLock()
        self._results: list[Any] | None = None
        self._error: Exception | None = None
        self._ended: Future[None] | None = None
        self._future: Future[list[Tensor]] | None = None
        self._watched = False
        # Its outputs must be filled even if nobody waits for it.
        if plan.sequels:
            self._watch()

    def finish(self) -> None:
        """Waits for the calls and runs their sequels, unless another thread has."""
        if self._results is not None:
            return
        results, error = [], None
        try:
            results = self._plan.wait(self._calls)
        except Exception as cause:  # noqa: BLE001
            error = cause
        with self._lock:
            if self._results is not None:
                return
            try:
                if error is None and self._plan.sequels:
                    self._plan.finish(results)
            except Exception as cause:  # noqa: BLE001
                error = cause
            self._error, self._results = error, results

    def announce(self) -> None:
        """Completes the future of a finished call, which runs the user's callbacks."""
        with self._lock:
            ended, self._ended = self._ended, None
        if ended is not None:
            ended.set_result(None)

    def _conclude(self, _: object = None) -> None:
        self.finish()
        self.announce()

    def _watch(self) -> None:
        with self._lock:
            watched, self._watched = self._watched, True
        if self.is_completed():
            self.announce()
        elif watched:
            pass
        elif self._lane is not None:
            self._lane.add(self)
        else:
            self._calls[-1].add_done_callback(self._conclude)

    def get_future(self) -> Future[list[Tensor]]:
        with self._lock:
            if self._future is None:
                # Only a future whose callback raised looks failed to C++, and so to DDP.
                self._ended = Future()
                self._future = self._ended.then(lambda _: self.result())
        self._watch()
        return self._future

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        """Raises the call's error, if any. When `timeout` runs out the call goes on."""
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout or 0
        if seconds > 0 and not self.is_completed():
            done = threading.Event()
            self.get_future().add_done_callback(lambda _: done.set())
            if not done.wait(seconds):
                raise _errors.TimeoutError(f"the wait timed out after {seconds} s")
        self.finish()
        if self._error is not None:
            raise self._error
        return True

    def is_completed(self) -> bool:
        if self._results is None and all(call.is_done() for call in self._calls):
            self.finish()
        return self._results is not None

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._plan.outputs

    def synchronize(self) -> None:
        """Does nothing, as with any CPU tensor."""

    def source_rank(self) -> int:
        """Who sent the message that this received."""
        self.wait()
        method, arguments, _ = self._plan.calls[0]
        if method not in ("receive", "receive_any") or not self._results:
            raise RuntimeError("only a receive has a source rank")
        return int(arguments[0] if method == "receive" else self._results[0][1])

    _source_rank = source_rank


@untraced
class Done(dist.Work):  # type: ignore[misc]
    """What every blocking call returns. PyTorch waits on it, and throws it away."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def get_future(self) -> Future[list[Tensor]]:
        future: Future[list[Tensor]] = Future()
        future.set_result([])
        return future


class Lane:
    """Finishes a group's collectives in the background, in their order.

    One thread waits at a time. It hands on to another before it runs a future's callbacks, since
    those may wait for a later call, as PowerSGD's do.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queue: deque[Work] = deque()
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "rankwise-torch")

    def add(self, work: Work) -> None:
        with self._lock:
            self._queue.append(work)
            is_first = len(self._queue) == 1
        if is_first and not self._hand_on():
            self._serve()

    def _hand_on(self) -> bool:
        try:
            self._threads.submit(self._serve)
        except RuntimeError:  # The group or the interpreter is shutting down.
            return False
        return True

    def _serve(self) -> None:
        stays = True
        while stays:
            work = self._queue[0]
            work.finish()
            with self._lock:
                self._queue.popleft()
                stays = bool(self._queue)
            stays = stays and not self._hand_on()
            work.announce()

    def unfinished(self) -> list[Work]:
        with self._lock:
            return list(self._queue)

    def close(self) -> None:
        self._threads.shutdown(wait=False)
