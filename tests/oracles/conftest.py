import subprocess
from pathlib import Path

import pytest

BINARIES = Path(__file__).parents[2] / "bazel-bin"


@pytest.fixture(scope="session")
def run():
    def call(program, *arguments):
        command = [BINARIES / program, *map(str, arguments)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    return call


@pytest.fixture(scope="session")
def cases(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    run("tests/oracles/export_cases", folder)
    return folder
