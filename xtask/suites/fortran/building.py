"""Compiles the programs with `rankwise fc`, and runs them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from jobs import Result, execute, succeed

PROGRAMS = Path(__file__).parent / "programs"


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
        return execute(*command, cwd=cwd or self.directory, variables=self.variables)

    def build(self, program: str, *options: str) -> Path:
        options = options or ("-O2", "-g")
        built = self.directory / (program + "".join(options))
        if not built.exists():
            source = PROGRAMS / f"{program}.F90"
            succeed(self.fc(*options, "-ffree-line-length-none", source, "-o", built))
        return built


def launched(images: int, *command: object, keep_going: bool = False, **variables: str) -> Result:
    options = ["--no-tags", "-n", images] + ["--keep-going"] * keep_going
    return execute(os.environ["RANKWISE"], "run", *options, *command, variables=variables)


def alone(images: int, *command: object) -> Result:
    return execute(*command, variables={"GFORTRAN_NUM_IMAGES": images})
