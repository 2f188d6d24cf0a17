import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.shops import Shop, workers_in_process


@pytest.fixture(scope="module")
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1800, "height": 1000})


@pytest.fixture(scope="session")
def finished_shop(tmp_path_factory, tiny):
    shop = Shop.create(tmp_path_factory.mktemp("shop"), tiny)
    with workers_in_process():
        shop.run()
    return shop


@pytest.fixture
def shop(finished_shop, tmp_path):
    """A copy of a finished project, with its source inside it, whose workers run in this process."""
    shutil.copytree(finished_shop.root, tmp_path / "shop", symlinks=True)
    with workers_in_process() as launched:
        shop = Shop(tmp_path / "shop", launched)
        assert shop.run("single_pair_corpus") == {}  # it has moved, which recomputes nothing
        yield shop
