import re

from support import ROOT

from fleetvet.support import limits


def test_the_page_gives_the_limits_of_the_code():
    rows = re.findall(r"^\| (.)(.*?) \| (\d.*?) \|", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    in_code = {limit.what: limit.figure for limit in vars(limits).values() if isinstance(limit, limits.Limit)}
    assert {first.lower() + rest: figure for first, rest, figure in rows} == in_code
