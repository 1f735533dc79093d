"""The npm package, with the manual's program."""

import math
import shutil

import pytest

from package.machine import CHECKOUT, snippet


@pytest.fixture(scope="module")
def module(machine):
    project = machine.project("pi", "package", snippet("docs/browser.md", "rust"))
    machine.cargo("build", "--target", "wasm32-unknown-unknown", cwd=project)
    return machine.home / "target/wasm32-unknown-unknown/debug/pi.wasm"


@pytest.mark.parametrize("source", ["package", "git"])
def test_npm_installs_the_package(machine, module, source, tmp_path):
    if source == "git":
        package = f"git+{machine.url}"
    else:
        machine.run("npm", "ci", "--ignore-scripts", cwd=machine.repository)
        machine.run("npm", "pack", "--pack-destination", tmp_path, cwd=machine.repository)
        [package] = tmp_path.glob("*.tgz")

    (tmp_path / "package.json").write_text('{ "type": "module" }')
    machine.run("npm", "install", package, cwd=tmp_path)
    installed = tmp_path / "node_modules/rankwise"
    for name in ["LICENSE-APACHE", "LICENSE-MIT"]:
        assert (installed / name).read_text() == (CHECKOUT / name).read_text()
    assert (installed / "README.md").is_file()
    assert (installed / "web/dist/types/index.d.ts").is_file()

    shutil.copy(module, tmp_path)
    (tmp_path / "main.js").write_text(snippet("docs/browser.md", "js") + "console.log(pi);")
    pi = machine.run("node", "main.js", cwd=tmp_path).splitlines()[-1]
    assert float(pi) == pytest.approx(math.pi, abs=1e-6)
