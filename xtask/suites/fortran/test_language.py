"""Programs that check their own results against what the standard says."""

import pytest

from fortran.building import cases, launched
from jobs import succeed

IMAGES = [1, 2, 3, 8]
CASES = [
    (program, case)
    for program in ["collectives", "reduce", "access", "components", "order", "teams"]
    for case in cases(program)
]


@pytest.mark.parametrize("images", IMAGES)
@pytest.mark.parametrize(("program", "case"), CASES)
def test_a_case_ends_well_on_every_image(compiler, program, case, images):
    assert succeed(launched(images, compiler.build(program), case)) == "ok\n" * images


@pytest.mark.parametrize(
    ("program", "options"),
    [("collectives", ["-O0"]), ("reduce", ["-O0"]), ("components", ["-O0", "-no-pie"])],
)
def test_other_options_change_nothing(compiler, program, options):
    for case in cases(program):
        assert succeed(launched(3, compiler.build(program, *options), case)) == "ok\n" * 3, case


@pytest.mark.parametrize("images", IMAGES)
@pytest.mark.parametrize("kind", [10, 16])
def test_a_setting_tells_the_wide_reals_apart(compiler, kind, images):
    program = compiler.build("reduce")
    result = launched(images, program, f"real {kind}", RANKWISE_REAL_KIND=f" {kind}\n")
    assert succeed(result) == "ok\n" * images


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("real 10", "", "set RANKWISE_REAL_KIND to 10 or 16"),
        ("real 16", "8", 'RANKWISE_REAL_KIND must be 10 or 16, not "8"'),
        ("small record", "", "a derived type of 8 bytes is returned in registers"),
        ("sum of a component", "", "passes the whole array for a component"),
        ("reduce of a component", "", "passes the whole array for a component"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(compiler, case, kind, words):
    result = launched(2, compiler.build("reduce"), case, RANKWISE_REAL_KIND=kind)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize("case", ["a string", "strings", "a class"])
def test_a_component_whose_data_is_not_passed_is_refused(compiler, case):
    result = launched(3, compiler.build("collectives"), case)
    assert (result.returncode, result.stdout) == (2, "")
    assert "polymorphic or has a deferred length" in result.stderr


def test_only_a_repeatable_seed_is_the_same_in_the_next_run(compiler):
    runs = [launched(2, compiler.build("order"), "random_init").stderr for _ in range(2)]
    pairs = list(zip(*map(str.splitlines, runs), strict=True))
    assert [first == second for first, second in pairs] == [False, True, False, True]
