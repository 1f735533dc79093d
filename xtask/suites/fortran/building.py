"""Compiles the programs with `rankwise fc`, and runs them."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).parent / "programs"
DEADLINE_SECONDS = 60

Result = subprocess.CompletedProcess[str]


def execute(*command: object, cwd: Path | None = None, **variables: object) -> Result:
    return subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdin=subprocess.DEVNULL,
        check=False,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )


def succeed(result: Result) -> str:
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def cases(program: str) -> list[str]:
    """The cases that need no setting and end well. Their names are one word."""
    return re.findall(r"case \('(\w+)'\)", (PROGRAMS / f"{program}.F90").read_text())


@dataclass(frozen=True)
class Compiler:
    path: str
    directory: Path

    @property
    def variables(self) -> dict[str, str]:
        return {"FC": self.path, "XDG_CACHE_HOME": str(self.directory / "cache")}

    def fc(self, *arguments: object, cwd: Path | None = None) -> Result:
        command = [os.environ["RANKWISE"], "fc", *arguments]
        return execute(*command, cwd=cwd or self.directory, **self.variables)

    def build(self, program: str, *options: str) -> Path:
        options = options or ("-O2", "-g")
        built = self.directory / (program + "".join(options))
        if not built.exists():
            source = PROGRAMS / f"{program}.F90"
            succeed(self.fc(*options, "-ffree-line-length-none", source, "-o", built))
        return built


def launched(images: int, *command: object, keep_going: bool = False, **variables: str) -> Result:
    options = ["--no-tags", "-n", images] + ["--keep-going"] * keep_going
    return execute(os.environ["RANKWISE"], "run", *options, *command, cwd=None, **variables)


def alone(images: int, *command: object) -> Result:
    return execute(*command, GFORTRAN_NUM_IMAGES=images)
