"""The manual's links lead somewhere, and its tables leave nothing out."""

import re
import tomllib

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, prose


def links(path):
    text = re.sub(r"`[^`\n]*`", "", prose(path))
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in target]


@pytest.mark.parametrize("path", PAGES.values(), ids=PAGES)
def test_links_resolve(path):
    def resolves(link):
        name, _, heading = link.partition("#")
        target = path.parent / name if name else path
        return target.exists() and (not heading or heading in anchors(target))

    assert [link for link in links(path) if not resolves(link)] == []


def test_the_readme_links_every_page():
    readme = PAGES["README.md"]
    assert set(PAGES.values()) - {ROOT / link for link in links(readme)} == {readme}


def test_the_architecture_has_every_layer_in_order():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    height = {name: at for at, layer in enumerate(reversed(contract["layers"][1:])) for name in layer.split(" | ")}
    cells = re.findall(r"(?m)^\| (`[^|]*)\|", prose(PAGES["architecture.md"]).split("\n## ")[0])
    places = [name for name in re.findall(r"`(\w+)(?:/|\.py)`", "".join(cells)) if name != "modules"]
    assert sorted(places) == sorted(height)
    assert places == sorted(places, key=height.get)
