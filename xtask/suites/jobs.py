"""Runs commands, and examples as threads, processes or both. `cargo xtask test` says where each is."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

DEADLINE_SECONDS = 60

Result = subprocess.CompletedProcess[str]


def execute(
    *command: object,
    cwd: Path | None = None,
    variables: Mapping[str, object] | None = None,
    inherited: Mapping[str, str] = os.environ,
    seconds: float = DEADLINE_SECONDS,
) -> Result:
    """Runs a command to its end with no input, and keeps what it prints."""
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={name: str(value) for name, value in {**inherited, **(variables or {})}.items()},
        stdin=subprocess.DEVNULL,
        check=False,
        capture_output=True,
        text=True,
        timeout=seconds,
    )


def succeed(result: Result) -> str:
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@dataclass(frozen=True)
class Job:
    """With no processes, the program is started without a launcher."""

    processes: int = 0
    threads: int = 0

    def __str__(self) -> str:
        return "-".join(f"{count}-{kind}" for kind, count in vars(self).items() if count)

    @property
    def ranks(self) -> int:
        return max(self.processes, 1) * max(self.threads, 1)

    def run(self, example: str, *arguments: object, keep_going: bool = False) -> Result:
        command = [os.environ[example.upper()], *map(str, arguments)]
        if self.threads:
            command += ["--threads", str(self.threads)]
        if self.processes:
            options = ["--no-tags", "-n", str(self.processes)] + ["--keep-going"] * keep_going
            command = [os.environ["RANKWISE"], "run", *options, *command]
        return execute(*command)
