import re

from support import ROOT

from fleetvet.collect import merge
from fleetvet.model import matrix
from fleetvet.support import limits

ELSEWHERE = {
    "files of one node": f"{merge.MOST_FILES_PER_NODE:,}",
    "distinct metrics of a fleet": f"{merge.MOST_KEYS:,}",
    "nodes times metrics in one array": f"{matrix.MOST_CELLS:,}",
}


def test_the_page_gives_the_limits_of_the_code():
    rows = re.findall(r"^\| (.)(.*?) \| (\d.*?) \|", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    in_code = {limit.what: limit.figure for limit in vars(limits).values() if isinstance(limit, limits.Limit)}
    assert {first.lower() + rest: figure for first, rest, figure in rows} == in_code | ELSEWHERE
