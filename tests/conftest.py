import json
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def test_data():
    if not (folder := os.environ.get("BOOTCOMP_TEST_DATA")):
        pytest.skip("BOOTCOMP_TEST_DATA does not name the folder of reference vectors, model configs and samples")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def vectors(test_data):
    return test_data / "reference-vectors"


@pytest.fixture(scope="session")
def cases(vectors):
    return json.loads((vectors / "cases.json").read_text())


def pytest_generate_tests(metafunc):
    """Composition cases come from the data, so that other recordings are tried without changing the tests."""
    if "composition_case" in metafunc.fixturenames:
        folder = os.environ.get("BOOTCOMP_TEST_DATA")
        recorded = json.loads(Path(folder, "reference-vectors/cases.json").read_text())["composition"] if folder else {}
        metafunc.parametrize("composition_case", recorded.values() or [None], ids=list(recorded) or ["no-data"])
