import re

import pytest
from support import ROOT


@pytest.mark.parametrize("page", ["traces.md", "cache.md"])
def test_the_python_example_holds(page):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert "assert" in example
    exec(example, {})
