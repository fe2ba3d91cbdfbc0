"""The columns that say how each row's test ended."""

import re
from typing import NamedTuple

import numpy as np

from fleetvet.collect.outcomes import Field, Outcome, count_named, field_named, is_plain_outcome, outcome_of
from fleetvet.collect.tables.sheets import MOST_WORDINGS, Column, is_blank
from fleetvet.support.arrays import Floats

_SUPERBENCH_FLAG = re.compile(r"/(gpu_[0-9]+|tests)_pass\Z")


class Outcomes(NamedTuple):
    column: Column
    of_cell: list[Outcome]  # per distinct cell

    @property
    def numbers(self) -> Floats:
        """Per distinct cell: 1 for a pass, 0 for a test that did not pass, and NaN for no test."""
        return np.array([np.nan if one in ("blank", "in service") else one in ("pass", "warn") for one in self.of_cell])


def outcomes_in(column: Column) -> Outcomes | None:
    """None for a column of figures or attributes."""
    if not (field := _field_of(column)):
        return None
    texts = column.texts()
    outcomes = [outcome_of(text, field) for text in texts]
    if (
        field == "outcome"
        and set(texts) == {"0", "1"}
        and 2 * (column.codes == texts.index("1")).sum() > len(column.codes)
    ):
        outcomes = ["unknown"] * 2  # 1 may be the success here
    elif "fail" in outcomes and "pass" not in outcomes:  # only the failures were written down
        outcomes = ["pass" if outcome == "blank" else outcome for outcome in outcomes]
    return Outcomes(column, outcomes)


def _field_of(column: Column) -> Field | None:
    name = column.name.strip()
    field = field_named(name)
    if field is None and len(column.cells) > MOST_WORDINGS:
        return None
    texts = [text for text in column.texts() if not is_blank(text)]
    if all(map(_is_number, texts)):
        # Numbers are counts or figures, such as `errors` or a `result` of 690.2, unless they are flags or codes.
        if count_named(name.rpartition("/")[2]) and (texts or field not in ("failure", "trouble")):
            return None
        is_flag = set(texts) <= {"0", "1", "0.0", "1.0"}
        if _SUPERBENCH_FLAG.search(name) or field == "exit code":  # these have checks of their own
            return None
        return field if field != "maybe outcome" and (is_flag or name.lower() == "status") else None
    numbers = sum(map(_is_number, texts))
    if numbers > len(texts) - numbers and field != "exit code":  # figures, with a word where a test failed
        return None
    if field in ("outcome", "failure", "trouble", "exit code"):
        return field
    if field:
        return field if any(outcome_of(text, field) != "unknown" for text in texts) else None
    return "outcome" if not numbers and any(map(is_plain_outcome, texts)) and _is_mostly_known(column) else None


def _is_mostly_known(column: Column) -> bool:
    """A column of notes that says "ok" once is not one of outcomes."""
    is_known = np.array([outcome_of(text, "outcome") != "unknown" for text in column.texts()])
    return bool(2 * is_known[column.codes].sum() >= len(column.codes))


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(",", "").replace(".", "").replace("e-", "").replace("e+", "").isdecimal()
