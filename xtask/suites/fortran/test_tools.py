"""`rankwise fc`, the build systems' link lines, and the ways to start a program."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from fortran.building import PROGRAMS, Compiler, alone, launched
from jobs import DEADLINE_SECONDS, execute, succeed

MANUAL = (Path(__file__).parents[3] / "docs/fortran.md").read_text()
# mpiexec listens on every interface, so it gets a network namespace with only loopback.
CONFINED = [
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "sh",
]
SOLVER = """
program solver
  integer :: k, peer[*]
  k = this_image()
  peer = k
  call co_sum(k)
  if (this_image() == 1) print '(i0, 1x, i0)', k, peer[num_images()]
end program
"""
POINTING = """
call point
contains
subroutine point
  type pair
    integer :: k, other
  end type
  type bag
    integer, allocatable :: list(:)
  end type
  type(pair), target :: x(3)
  type(bag) :: bags(2)
  integer, pointer :: p(:)
  complex :: z(3)
  x = pair(this_image(), this_image())
  p => x%k
  STATEMENT
  call co_broadcast(p, 1)
  if (this_image() == 2) print '(i0, 3(1x, i0))', x%k, x(1)%other
end subroutine
end
"""


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/solver.f90").write_text(SOLVER)
    return tmp_path


def test_compiling_and_linking_may_be_apart(compiler, project):
    assert compiler.fc("-c", "app/solver.f90", cwd=project).stderr == ""
    succeed(compiler.fc("solver.o", cwd=project))
    assert succeed(alone(3, project / "a.out")) == "6 3\n"
    assert succeed(compiler.fc("--version")).startswith("GNU Fortran")
    assert compiler.fc("-v").returncode == 0
    assert compiler.fc("missing.f90").returncode == 1


def with_statement(path, statement):
    path.write_text(POINTING.replace("STATEMENT", statement))
    return path


def test_broadcasts_are_marked_however_code_is_made_and_other_outputs_are_kept(compiler, tmp_path):
    (tmp_path / "a [1] b.f90").write_text("module empty\nend module\ninclude 'point.h'\n")
    with_statement(tmp_path / "point.h", "call co_broadcast(bags(2), 1)")
    options = ["-Os", "-pipe", "-flto", "-fno-plt", "-cpp", "-MMD", "-fstack-usage", "-J."]
    succeed(compiler.fc(*options, "-c", "a [1] b.f90", "-o", "a.o", cwd=tmp_path))
    succeed(compiler.fc("a.o", cwd=tmp_path))
    assert succeed(alone(2, tmp_path / "a.out")) == "1 1 1 2\n"
    assert re.search(r"(^| )(\./)?empty\.mod", (tmp_path / "a.d").read_text())
    assert "main" in (tmp_path / "a.su").read_text()


def test_without_fc_what_may_be_a_pointer_or_a_component_is_refused(compiler, tmp_path):
    source, libraries = with_statement(tmp_path / "a.f90", ""), succeed(compiler.fc("--libs"))
    succeed(execute(compiler.path, "-fcoarray=lib", source, *libraries.split(), cwd=tmp_path))
    result = alone(2, tmp_path / "a.out")
    assert (result.returncode, result.stdout) == (2, "")
    assert "rankwise fc --flags" in result.stderr


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("call co_broadcast(x%k, 1)", "a.f90: in point, co_broadcast is given a part of each"),
        ("call co_sum(z(2:)%re)", "co_sum is given a part of each element of `z`"),
        ("call co_broadcast(bags, 1)", "a.f90:17:"),
    ],
)
def test_a_collective_that_the_compiler_gets_wrong_is_refused(compiler, tmp_path, statement, words):
    result = compiler.fc("-c", with_statement(tmp_path / "a.f90", statement), cwd=tmp_path)
    assert result.returncode == 1
    assert words in result.stderr
    assert not (tmp_path / "a.o").exists()


def test_accesses_that_the_compiler_may_get_wrong_are_warned_of(compiler, tmp_path):
    def said(*options):
        result = compiler.fc("-S", "-J.", *options, PROGRAMS / "mistranslated.F90", cwd=tmp_path)
        return result.returncode, result.stderr

    assert said() == (0, "")
    status, text = said("-DWRONG")
    warnings = [":31:", "may not begin", ":32:", "shares them", "type `local`", "a(k[q])[p]"]
    assert status == 0
    assert [words for words in warnings if words not in text] == []
    assert ("reads this image's x" in text) == ("gfortran15" in compiler.path)
    status, text = said("-DATOMIC")
    assert status == 1
    assert "wrong address for an atomic" in text


def test_the_runtime_leaves_arithmetic_to_the_compilers_libraries(compiler):
    directory = succeed(compiler.fc("--libs")).split()[0].removeprefix("-L")
    lister = next(Path(compiler.path).parent.glob("*-gnu-nm"))
    symbols = succeed(execute(lister, "--defined-only", f"{directory}/librankwise_fortran.a"))
    assert len(set(re.findall(r" T _gfortran_caf_\w+", symbols))) == 50
    assert not re.search(r" (fmod|cbrt|__addtf3|__muldc3)$", symbols, re.MULTILINE)


@pytest.mark.parametrize(
    ("banner", "words"),
    [
        ("GNU Fortran (Debian 14.2.0-19) 14.2.0", "is gfortran 14, whose coarrays need another"),
        ("flang version 21.1.0", 'is not gfortran, but says "flang version 21.1.0"'),
    ],
)
def test_another_compiler_is_refused_by_name(tmp_path, banner, words):
    result = Compiler(script(tmp_path / "f95", f"echo '{banner}'"), tmp_path).fc("a.f90")
    assert result.returncode == 1
    assert f"f95 {words}" in result.stderr


@pytest.mark.parametrize("tool", ["make", "cmake", "fpm"])
def test_the_manuals_recipe_builds_a_program(compiler, project, tool):
    blocks = dict(re.findall(r"```\w+\n# ([^\n]+)\n(.*?)```", MANUAL, re.DOTALL))
    (project / "Makefile").write_text(blocks["Makefile"])
    (project / "CMakeLists.txt").write_text(blocks["CMakeLists.txt"])
    (project / "fpm.toml").write_text(
        'name = "solver"\n[[executable]]\nname="solver"\nmain="solver.f90"'
    )
    recipes = {"make": "make VPATH=app", "cmake": "cmake -B build && cmake --build build"}
    places = [Path(os.environ["RANKWISE"]).parent, Path(compiler.path).parent]
    path = ":".join(map(str, [*places, f"{os.environ['BUILDERS']}/bin", os.environ["PATH"]]))
    recipe = recipes.get(tool, blocks["fpm"])
    succeed(
        execute("sh", "-ec", recipe, cwd=project, variables={"PATH": path, **compiler.variables})
    )
    [program] = [file for file in project.rglob("solver") if file.is_file()]
    assert succeed(launched(3, program)) == "6 3\n"


@pytest.mark.parametrize(("value", "images"), [("", 1), ("1", 1), (" 2\r\n", 2), ("8", 8)])
def test_a_variable_gives_the_number_of_images(compiler, value, images):
    result = execute(compiler.build("components"), "halo", variables={"GFORTRAN_NUM_IMAGES": value})
    assert succeed(result) == "ok\n" * images


@pytest.mark.parametrize("value", ["0", "-1", "many", "5000"])
def test_a_bad_number_of_images_is_refused(compiler, value):
    result = execute(compiler.build("access"), "scalars", variables={"GFORTRAN_NUM_IMAGES": value})
    assert result.returncode == 2
    assert f'GFORTRAN_NUM_IMAGES must be a number from 1 to 4096, not "{value}"' in result.stderr


def test_a_launcher_outranks_the_variable(compiler):
    command = [compiler.build("components"), "halo"]
    assert succeed(launched(2, *command, GFORTRAN_NUM_IMAGES="5")) == "ok\n" * 2


def mpiexec(*words):
    options = ["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"]
    launcher = [*CONFINED, f"{os.environ['MPICH']}/bin/mpiexec", *options]
    return execute(*launcher, *words, variables={"GFORTRAN_NUM_IMAGES": 5})


def test_mpiexec_starts_images(compiler):
    assert succeed(mpiexec("-n", 3, compiler.build("components"), "halo")) == "ok\n" * 3
    stopped = mpiexec("-n", 3, compiler.build("endings"), "others finish", "stop text")
    assert succeed(stopped).count("ok") == 2


def test_a_job_on_two_hosts_is_refused(compiler):
    def on(host):
        return ["-n", 1, "-env", "RANKWISE_HOST", host, compiler.build("access"), "scalars"]

    tcp = launched(2, "--transport", "tcp", compiler.build("access"), "scalars")
    for result in [mpiexec(*on("a"), ":", *on("b")), tcp]:
        assert result.returncode != 0
        assert "must be on one host" in result.stderr


def test_a_limit_on_addresses_only_shrinks_the_heap(compiler):
    command = f"ulimit -v 8000000; exec {compiler.build('components')} uneven"
    assert succeed(alone(3, "sh", "-c", command)) == "ok\n" * 3


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_no_image_outlives_the_process_that_was_started(compiler, ending):
    variables = {"GFORTRAN_NUM_IMAGES": "2", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
    command = [compiler.build("endings"), "computing"]
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE) as job:
        assert job.stdout.read(5) == b"begun"
        start = time.monotonic()
        job.send_signal(ending)
        # The pipe closes only when every image has gone.
        job.stdout.read()
        assert time.monotonic() - start < DEADLINE_SECONDS
        assert job.wait() in (128 + ending, -ending)
