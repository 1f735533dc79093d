"""Builds each program once with each compiler. `cargo xtask test` says where those are."""

import os

import pytest

from fortran.building import Compiler


@pytest.fixture(scope="session", params=[16, 15], ids=lambda version: f"gfortran{version}")
def compiler(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(f"gfortran{request.param}")
    return Compiler(os.environ[f"GFORTRAN{request.param}"], directory)
