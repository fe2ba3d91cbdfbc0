import re

import pytest
from support import ROOT

from fleetvet.config import load_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["configuration", "operations", "launchers", "after-change", "sources"])
def test_the_example_configurations_load(tmp_path, name):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / f"{name}.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        (tmp_path / "fleet.yaml").write_text(re.sub(r"(?m)^   ", "", example) if example.startswith(" ") else example)
        assert load_config(tmp_path / "fleet.yaml").model_fields_set
