"""Starts an example as threads, processes or both. `cargo xtask test` says where each program is."""

import os
import subprocess
from dataclasses import dataclass

DEADLINE_SECONDS = 60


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

    def run(
        self, example: str, *arguments: object, keep_going: bool = False
    ) -> subprocess.CompletedProcess[str]:
        command = [os.environ[example.upper()], *map(str, arguments)]
        if self.threads:
            command += ["--threads", str(self.threads)]
        if self.processes:
            options = ["--no-tags", "-n", str(self.processes)] + ["--keep-going"] * keep_going
            command = [os.environ["RANKWISE"], "run", *options, *command]
        return subprocess.run(
            command, check=False, capture_output=True, text=True, timeout=DEADLINE_SECONDS
        )
