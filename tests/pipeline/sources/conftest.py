import pytest


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "project"
