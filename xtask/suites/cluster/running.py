"""A running job: its launcher's processes, and what its ranks have reported."""

import contextlib
import json
import os
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

# Seconds: far longer than any job should take, even on a busy machine.
DEADLINE = 90

Report = dict[str, Any]


class Command(NamedTuple):
    words: Sequence[object]
    variables: Mapping[str, object]


class Job:
    """Leaving its `with` block ends whatever of it still runs."""

    def __init__(self, commands: Iterable[Command]) -> None:
        self._lines: list[str] = []
        self._processes = [self._start(command) for command in commands]
        self._readers = [
            threading.Thread(target=self._read, args=[stream], daemon=True)
            for process in self._processes
            for stream in (process.stdout, process.stderr)
        ]
        for reader in self._readers:
            reader.start()

    @staticmethod
    def _start(command: Command) -> "subprocess.Popen[str]":
        # Nothing of the caller's own launcher, secret or home may reach the ranks.
        variables = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **command.variables}
        return subprocess.Popen(
            [str(word) for word in command.words],
            env={name: str(value) for name, value in variables.items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )

    def _read(self, stream: Iterable[str]) -> None:
        for line in stream:
            self._lines.append(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A launcher that is told to end takes its ranks with it; one that is killed may not.
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
        print(self.output)

    @property
    def output(self) -> str:
        return "".join(self._lines)

    def reports(self, event: str) -> dict[int, Report]:
        """What each rank has reported of `event` so far."""
        reports = [json.loads(line) for line in list(self._lines) if line.startswith('{"')]
        return {report["rank"]: report for report in reports if report["event"] == event}

    def await_reports(self, event: str, ranks: Iterable[int]) -> dict[int, Report]:
        wanted, deadline = set(ranks), time.monotonic() + DEADLINE
        while True:
            is_over = not any(reader.is_alive() for reader in self._readers)
            if not (missing := wanted - self.reports(event).keys()):
                return self.reports(event)
            assert not is_over, f"ranks {missing} ended and never reported `{event}`"
            assert time.monotonic() < deadline, f"ranks {missing} do not report `{event}`"
            time.sleep(0.02)

    def finish(self) -> list[int]:
        """Waits for the end, and gives the status of each command."""
        statuses = [process.wait(DEADLINE) for process in self._processes]
        for reader in self._readers:
            reader.join(DEADLINE)
            assert not reader.is_alive(), "a process has outlived its launcher"
        return statuses

    def succeed(self) -> Self:
        assert not any(statuses := self.finish()), f"the job ended with {statuses}"
        return self
