"""Runs a function on several processes, through `rankwise run`.

The function and the outcomes travel in two files that have no names, so nothing is left behind.
"""

import codecs
import collections
import contextlib
import importlib.machinery
import inspect
import marshal
import operator
import os
import pickle
import selectors
import subprocess
import sys
import tempfile
import time
import types
from collections.abc import Callable, Iterator
from typing import IO, Any

import cloudpickle

from rankwise._errors import (
    Error,
    InvalidArgumentError,
    LaunchError,
    RankFailedError,
    TimeoutError,
    first_cause,
)
from rankwise._worker import Failure, Outcome

_MOST_RANKS = 4096


def run(
    fn: Callable[..., Any], n: int, args: tuple[Any, ...], timeout: float | None, keep_going: bool
) -> list[Any]:
    if not 1 <= operator.index(n) <= _MOST_RANKS:
        raise InvalidArgumentError(f"a world has 1 to {_MOST_RANKS} ranks, not {n}")
    with tempfile.TemporaryFile() as task, tempfile.TemporaryFile() as outcomes:
        pickle.dump((sys.path, sys.argv), task)
        with _by_value_unless_importable(getattr(fn, "__module__", None)):
            pickler = _Pickler(task)
            pickler.dump((fn, _takes_world(fn, args), args))
            pickler.dump(dict(pickler.definitions))
        task.flush()
        files = [f"/proc/{os.getpid()}/fd/{file.fileno()}" for file in (task, outcomes)]
        options = ["-n", str(operator.index(n))] + ["--keep-going"] * keep_going
        command = [*_python("launch"), "run", *options, *_python("work"), *files]
        last_words = _supervise(command, timeout)
        found = dict(_read(outcomes))
    errors = {rank: end.to_error(rank) for rank, end in found.items() if isinstance(end, Failure)}
    results = {rank: end for rank, end in found.items() if isinstance(end, bytes)}
    lost = [rank for rank in range(n) if rank not in found]
    if errors and not keep_going:
        raise first_cause(errors)
    if lost and not keep_going:
        raise _loss(lost, n, last_words)
    errors |= {rank: _loss([rank], 0, last_words) for rank in lost}
    return [errors[rank] if rank in errors else pickle.loads(results[rank]) for rank in range(n)]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes which of the script's classes and functions go along, so that the ranks can put them
    where `pickle` looks for them."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.definitions: dict[str, object] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            # Cloudpickle's way drops the name of the file, which errors cite.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, type | types.FunctionType) and value.__module__ == "__main__":
            name = value.__qualname__
            if getattr(sys.modules["__main__"], name, None) is value:
                self.definitions[name] = value
        return super().reducer_override(value)


def _takes_world(fn: Callable[..., Any], args: tuple[Any, ...]) -> bool:
    """A function that has no place for the world finds it with `init()`."""

    def accepts(*arguments: object) -> bool:
        try:
            inspect.signature(fn).bind(*arguments)
        except (TypeError, ValueError):
            return False
        return True

    return accepts(None, *args) or not accepts(*args)


@contextlib.contextmanager
def _by_value_unless_importable(name: str | None) -> Iterator[None]:
    """A test runner may load a module from a place where no import would find it."""
    module, top = sys.modules.get(name or ""), (name or "").partition(".")[0]
    if (
        module is None
        or top in ("__main__", *sys.builtin_module_names)
        or top in cloudpickle.list_registry_pickle_by_value()
        or importlib.machinery.PathFinder.find_spec(top) is not None
    ):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _python(function: str) -> list[str]:
    """The command that calls a function of `_worker`, wherever this package was found."""
    home = os.path.dirname(os.path.dirname(__file__))
    code = f"import sys; sys.path.append({home!r}); import rankwise._worker as w; w.{function}()"
    return [sys.executable, "-P", "-u", "-c", code]


def _supervise(command: list[str], timeout: float | None) -> str:
    """Passes the job's output on until it ends, and gives the end of what went to stderr."""
    deadline = None if timeout is None else time.monotonic() + timeout
    errors = collections.deque[str](maxlen=4)
    pipe = subprocess.PIPE
    # In a session of its own, so that Ctrl-C ends it by way of this process.
    launcher = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True
    )
    with launcher, selectors.DefaultSelector() as selector:
        try:
            for source, sink in ((launcher.stdout, sys.stdout), (launcher.stderr, sys.stderr)):
                assert source is not None
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                selector.register(source, selectors.EVENT_READ, (decoder, sink))
            while selector.get_map():
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    raise TimeoutError(f"the job was still running after {timeout} s")
                for key, _ in selector.select(left):
                    (decoder, sink), data = key.data, os.read(key.fd, 1 << 16)
                    text = decoder.decode(data, final=not data)
                    print(text, end="", file=sink, flush=True)
                    if key.fileobj is launcher.stderr:
                        errors.append(text)
                    if not data:
                        selector.unregister(key.fileobj)
        except BaseException:
            launcher.kill()
            raise
    return "".join(errors)


def _read(file: IO[bytes]) -> Iterator[tuple[int, Outcome]]:
    """The outcomes, in the order in which the ranks ended."""
    file.seek(0)
    # A rank may have been killed as it wrote.
    with contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(file)


def _loss(ranks: list[int], size: int, last_words: str) -> Error:
    """For ranks that ended with no outcome. The launcher's last line names the first cause."""
    _, found, cause = f"\n{last_words}".rpartition("\nrankwise: ")
    blamed = [rank for rank in ranks if cause.startswith(f"rank {rank} ")]
    if found and blamed:
        return RankFailedError(cause.strip(), blamed[0])
    if found and len(ranks) == size:
        return LaunchError(cause.strip())
    return RankFailedError(f"rank {ranks[0]} ended before its function returned", ranks[0])
