"""Joins the job, and tells the peers how this rank's program ends."""

import atexit
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from dis import opname
from types import FrameType, TracebackType

from rankwise import _native
from rankwise._native import World

_joining = threading.Lock()
_joined: World | None = None
_first_worlds: list[World] = []
_hooked = False


def init() -> World:
    """This process's rank in its job, whether `rankwise run`, `srun`, `mpiexec` or `torchrun`
    started it. With no launcher, and in a child of a rank, it gives a world of one.

    Later calls give the same world, until that is closed. Under a launcher a process joins once.
    """
    global _joined
    with _joining:
        if _joined is None or _joined.closed:
            with _ctrl_c_kills():
                _joined = _native.join()
        return _joined


@contextlib.contextmanager
def _ctrl_c_kills() -> Iterator[None]:
    """The wait for other processes to start cannot be ended by an exception."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def adopt(world: World) -> None:
    """Keeps a rank's first world until the program ends, and ends it in the same way."""
    global _hooked
    drop_closed()
    _first_worlds.append(world)
    if _hooked:
        return
    _hooked, previous = True, sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            previous(kind, error, trace)
        finally:
            # Not at exit, which waits for the other threads.
            if not _is_interactive():
                _end(error)

    sys.excepthook = hook
    atexit.register(_at_exit, _outermost_frame())
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget)


def drop_closed() -> None:
    """Lets go of the first worlds that have been closed, and so of their jobs' memory."""
    _first_worlds[:] = [world for world in _first_worlds if not world.closed]


def _is_interactive() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.inspect)


def _at_exit(program: FrameType | None) -> None:
    # Python records an uncaught exception here, even if the program has replaced the hook.
    error = None if _is_interactive() else getattr(sys, "last_value", None)
    # Python code that calls this, as `multiprocessing` does, may go on to skip C's exit handlers.
    if error is not None or _has_returned(program) or sys._getframe().f_back is not None:
        _end(error)
    else:
        # It has raised `SystemExit`, whose status Python does not show.
        for world in _first_worlds:
            _native.close_at_exit(world)


def _outermost_frame() -> FrameType | None:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and frame.f_back is not None:
        frame = frame.f_back
    return frame


def _has_returned(frame: FrameType | None) -> bool:
    return frame is not None and opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")


def _end(error: BaseException | None) -> None:
    how = failure(error)
    for world in _first_worlds:
        if how is None:
            world.close()
        else:
            world.abort(how)


def _forget() -> None:
    global _joining, _joined
    _joining, _joined = threading.Lock(), None
    _first_worlds.clear()


def failure(error: BaseException | None) -> str | None:
    """What peers are told of a rank that `error` ends, or None if that is a normal end."""
    match error:
        case None | SystemExit(code=None | 0) | GeneratorExit():
            return None
        case SystemExit(code=int(status)):
            return f"exited with status {status}"
    place, trace = "", error.__traceback__
    while trace is not None:
        file = trace.tb_frame.f_code.co_filename
        if not file.startswith(tuple(_native.library_paths)):
            place = f" at {file}:{trace.tb_lineno}"
        trace = trace.tb_next
    try:
        text = str(error)
    except Exception:  # noqa: BLE001
        text = ""
    how = f"raised {type(error).__qualname__}{': ' * bool(text)}{text}"
    how = f"{how},{place}" if place and "\n" not in text else how
    return how.encode(errors="backslashreplace").decode()


def threads() -> list[int]:
    """The system's ids of Python's threads."""
    return [thread.native_id for thread in threading.enumerate() if thread.native_id is not None]
