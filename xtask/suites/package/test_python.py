"""The wheel, the source distribution, and pip from git."""

import os
import sys

import pytest

from package.machine import CHECKOUT, snippet


@pytest.mark.parametrize("source", ["wheel", "sdist", "git"])
def test_pip_installs_the_package_and_the_command(machine, source, tmp_path):
    if source == "git":
        package = f"git+{machine.url}#subdirectory=crates/python"
    else:
        verb = {"wheel": "build", "sdist": "sdist"}[source]
        options = ["--manifest-path", machine.repository / "crates/python/Cargo.toml"]
        options += ["--out", tmp_path / "built"]
        machine.run(os.environ["MATURIN"], verb, *options, CARGO_HOME=machine.cargo_home)
        [package] = (tmp_path / "built").iterdir()

    programs = tmp_path / "venv/bin"
    machine.run(sys.executable, "-m", "venv", programs.parent)
    machine.run(programs / "pip", "install", "--no-compile", package, CARGO_HOME=machine.cargo_home)

    [details] = tmp_path.glob("venv/lib/*/site-packages/rankwise-*.dist-info")
    for name in ["LICENSE-APACHE", "LICENSE-MIT"]:
        assert (details / "licenses" / name).read_text() == (CHECKOUT / name).read_text()
    assert "import rankwise" in (details / "METADATA").read_text()

    program = snippet("docs/python.md", "python") + "print(world.rank, totals)"
    job = [programs / "rankwise", "run", "--no-tags", "-n", 3, programs / "python", "-c", program]
    assert sorted(machine.run(*job).splitlines()) == [f"{rank} [30. 36.]" for rank in range(3)]
    machine.check_fortran(programs / "rankwise", tmp_path)
