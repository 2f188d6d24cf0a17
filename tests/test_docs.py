"""What the docs tell a user to type is real."""

import re
import shlex
from functools import reduce
from pathlib import Path

import pytest
from typer.main import get_command

from bootcomp_pipeline.cli import app
from bootcomp_pipeline.project.settings_file import settings_from

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]
TEXT = "\n".join(page.read_text() for page in PAGES).replace("\\\n", " ")
COMMANDS = get_command(app).commands


def test_every_example_command_parses_and_every_command_is_documented():
    lines = [line for block in re.findall(r"(?s)```sh\n(.*?)```", TEXT) for line in block.splitlines()]
    examples = [
        shlex.split(found[1], comments=True) for line in lines if (found := re.search(r"bootcomp ([^&]*)", line))
    ]
    for name, *arguments in examples:
        COMMANDS[name].make_context(name, arguments)
    assert len(examples) > 30
    assert {*re.findall(r"bootcomp ([a-z]+)\b", TEXT)} == {*COMMANDS}


def test_every_setting_that_is_named_exists():
    settings = settings_from({"preset": "demo"}).model_dump()
    names = re.findall(rf"`((?:{'|'.join(settings)})\.[a-z_.]+)[` ]", TEXT)
    assert len(names) > 30
    assert [
        name for name in names if reduce(lambda table, key: (table or {}).get(key), name.split("."), settings) is None
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert heading in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
