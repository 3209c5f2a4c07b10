"""The manual's links lead somewhere, its commands parse, and it names the whole API."""

import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer

import jaxsum
from jaxsum.cli.app import _spread_lists, app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGES = jaxsum.data, jaxsum.dpp, jaxsum.metrics, jaxsum.models, jaxsum.query, jaxsum.shots
PUBLIC = [(package, name) for package in (jaxsum, *PACKAGES) for name in package.__all__]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_reference_has_every_public_name():
    words = set(
        re.findall(r"\w+", " ".join(re.findall("`.*?`", (ROOT / "docs/api.md").read_text())))
    )
    assert {name for _, name in PUBLIC} <= words


def test_signatures_resolve_though_imports_are_deferred():
    items = [getattr(package, name) for package, name in PUBLIC]
    items += [member for item in items if inspect.isclass(item) for member in vars(item).values()]
    assert [inspect.signature(item) for item in items if inspect.isfunction(item)]


@each_page
def test_links_lead_to_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / name if name else page).read_text())
        assert anchor in [
            "",
            *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings),
        ]


@each_page
def test_commands_parse(page):
    for line in re.findall(r"(?m)^jaxsum ([a-z].*)", page.read_text().replace("\\\n", " ")):
        words = _spread_lists(shlex.split(line.removesuffix("&"), comments=True))
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert not command.make_context("jaxsum", words).args
