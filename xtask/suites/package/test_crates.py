"""The crates and the command."""

import tomllib

import pytest

from package.machine import CHECKOUT, snippet


@pytest.mark.brief
def test_each_crate_has_what_a_registry_shows(machine):
    assert len(machine.crates) == len(machine.published) > 0
    version = machine.run("rustc", "--version").split()[1]
    for crate in machine.crates:
        package = tomllib.loads((crate / "Cargo.toml").read_text())["package"]
        assert all(package[key] for key in ["description", "keywords", "license"]), crate
        assert version == f"{package['rust-version']}.0"
        for name in ["LICENSE-APACHE", "LICENSE-MIT", package["readme"]]:
            assert (crate / name).read_text() == (CHECKOUT / name).read_text()


@pytest.mark.parametrize("source", [pytest.param("package", marks=pytest.mark.brief), "git"])
def test_the_command_installs_and_runs_a_job(machine, source, tmp_path):
    where = {"package": [], "git": ["--git", machine.url]}[source]
    machine.cargo("install", "--locked", "--debug", "--root", tmp_path, *where, "rankwise-cli")
    machine.check_fortran(tmp_path / "bin/rankwise", tmp_path)


@pytest.mark.parametrize("source", ["package", "git"])
def test_the_readmes_program_runs_in_a_new_crate(machine, source):
    program = snippet("README.md", "rust")
    assert (CHECKOUT / "crates/rankwise/examples/hello.rs").read_text().endswith(program)
    project = machine.project(f"readme-{source}", source, program)
    assert machine.cargo("run", cwd=project) == "rows 0..100, total 5050\n"


def test_no_packaged_example_or_test_needs_a_file_that_was_left_out(machine):
    for crate in machine.crates:
        machine.cargo("check", "--locked", "--all-targets", cwd=crate)


def test_cargo_verifies_each_package(machine):
    assert len(machine.package()) == len(machine.published)
