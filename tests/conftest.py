import json
import os
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A shell that has sourced env.sh must not point the tests at a real project.
for name in ("BOOTCOMP_PROJECT", "DAGSTER_HOME"):
    os.environ.pop(name, None)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the test files run side by side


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


@pytest.fixture(scope="session")
def viton(test_data):
    return test_data / "viton-hd-sample"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """`tiny("sdxl")` is the folder of a tiny model, built on first use."""
    from tests.tiny_models import build

    return partial(build, tmp_path_factory.mktemp("models"))
