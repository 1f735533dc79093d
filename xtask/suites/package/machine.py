"""A user's machine: a folder outside the checkout, with the minimum Rust and a registry of its own."""

import hashlib
import json
import os
import re
import shutil
import tarfile
from functools import cached_property
from pathlib import Path

from jobs import execute, succeed

CHECKOUT = Path(__file__).parents[3]
DEADLINE_SECONDS = 1800


def snippet(page: str, language: str) -> str:
    """The first block of code in that language."""
    return str(re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)[0])


class Machine:
    """Every build shares one target folder and is not optimised, to save time."""

    def __init__(self, home: Path) -> None:
        self.home = home
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not re.match(r"CARGO$|CARGO_(MANIFEST|PKG)_|RUSTUP_|GIT_|PYTHONPATH", name)
        }
        self.variables = inherited | {
            "PATH": f"{os.environ['OLDEST_RUST']}/bin:{os.environ['PATH']}",
            "CARGO_TARGET_DIR": str(home / "target"),
            "CARGO_INCREMENTAL": "0",
            "CARGO_PROFILE_DEV_DEBUG": "false",
            "CARGO_PROFILE_DEV_OPT_LEVEL": "0",
            "MATURIN_PEP517_ARGS": "--profile dev",
            "XDG_CACHE_HOME": str(home / "cache"),
        }

    def run(self, *command: object, cwd: Path | None = None, **variables: object) -> str:
        result = execute(
            *command,
            cwd=cwd or self.home,
            variables=variables,
            inherited=self.variables,
            seconds=DEADLINE_SECONDS,
        )
        return succeed(result)

    def cargo(self, *arguments: object, cwd: Path | None = None) -> str:
        """Cargo, as it will be once the crates are published."""
        return self.run("cargo", *arguments, cwd=cwd, CARGO_HOME=self.cargo_home)

    @cached_property
    def repository(self) -> Path:
        """The checkout as it is now, committed. What git ignores is left out."""
        copy = self.home / "repository"
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in self.run(*listing, cwd=CHECKOUT).split("\0"):
            if (CHECKOUT / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / name, copy / name, follow_symlinks=False)
        nobody = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
        for step in (["init"], ["add", "--all"], [*nobody, "commit", "--message", "Test"]):
            self.run("git", *step, cwd=copy)
        return copy

    @property
    def url(self) -> str:
        return self.repository.as_uri()

    @cached_property
    def published(self) -> list[str]:
        """The names of the crates that do not say `publish = false`."""
        listing = ["cargo", "metadata", "--no-deps", "--format-version", "1"]
        packages = json.loads(self.run(*listing, cwd=self.repository))["packages"]
        return [package["name"] for package in packages if package["publish"] is None]

    def package(self, *options: str) -> list[Path]:
        selection = [f"--package={name}" for name in self.published]
        self.run("cargo", "package", "--locked", *selection, *options, cwd=self.repository)
        return sorted((self.home / "target/package").glob("*.crate"))

    @cached_property
    def crates(self) -> list[Path]:
        """The published crates, unpacked in a registry that also has all their dependencies."""
        registry = self.home / "registry"
        self.run(
            "cargo", "vendor", "--locked", "--respect-source-config", registry, cwd=self.repository
        )
        crates = self.package("--no-verify")
        for crate in crates:
            with tarfile.open(crate) as archive:
                archive.extractall(registry, filter="data")
            sums = {"package": hashlib.sha256(crate.read_bytes()).hexdigest(), "files": {}}
            (registry / crate.stem / ".cargo-checksum.json").write_text(json.dumps(sums))
        return [registry / crate.stem for crate in crates]

    @cached_property
    def cargo_home(self) -> Path:
        home, registry = self.home / "cargo", json.dumps(str(self.crates[0].parent))
        home.mkdir()
        (home / "config.toml").write_text(
            f'source.crates-io.replace-with = "here"\nsource.here.directory = {registry}\n'
        )
        return home

    def project(self, name: str, source: str, program: str) -> Path:
        """A new crate that depends on the library."""
        project = self.home / name
        self.cargo("new", "--vcs", "none", project)
        where = {"package": '"*"', "git": f'{{ git = "{self.url}" }}'}[source]
        with (project / "Cargo.toml").open("a") as manifest:
            manifest.write(f"rankwise = {where}\n")
        (project / "src/main.rs").write_text(program)
        return project

    def check_fortran(self, rankwise: Path, folder: Path) -> None:
        """Has the command compile a coarray program, and run it."""
        (folder / "sum.f90").write_text(
            "integer :: k, peer[*]\n"
            "k = this_image(); peer = 10 * k\n"
            "call co_sum(k)\n"
            "if (this_image() == 1) print '(i0, 1x, i0)', k, peer[num_images()]\n"
            "end\n"
        )
        self.run(rankwise, "fc", "sum.f90", cwd=folder)
        assert self.run(rankwise, "run", "-n", 3, "./a.out", cwd=folder) == "[0] 6 30\n"
