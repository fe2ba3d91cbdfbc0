"""The reason with which a node is drained: one short line that `sinfo -R` shows whole."""

import re
from collections.abc import Iterable

BY_APPLY, BY_HEALTH = "fleetvet: ", "fleetvet health: "
LONGEST_REASON = 160  # after the words above
_LONGEST_FACT = 48  # a GPU's UUID fits
_CLAUSE_END = re.compile(r"[:;,.] | \(")


def short_reason(cause: str, facts: Iterable[str] = ()) -> str:
    """The whole clauses of the cause that fit, and then the facts, which are never left out."""
    kept = ", ".join(one_line(fact)[:_LONGEST_FACT] for fact in facts if fact)
    ending, cause = f" [{kept}]" * bool(kept), one_line(cause)
    if len(cause) > (room := LONGEST_REASON - max(len(ending), 1)):
        ends = [
            found.start() for found in _CLAUSE_END.finditer(cause[: room + 2]) if _is_closed(cause[: found.start()])
        ]
        # "GPU 3" alone would not say what is wrong.
        is_enough = ends and ends[-1] >= room // 4
        cause = cause[: ends[-1]] if is_enough else f"{cause[: room - 3].rpartition(' ')[0] or cause[: room - 3]}..."
    return cause + (ending or "." * cause.endswith(('"', "'")))  # scontrol would take a last quote off


def identity_fact(identities: dict[str, str]) -> str:
    """What a vendor knows the device by."""
    return next((f"{name} {identities[name]}" for name in ("serial", "uuid") if identities.get(name)), "")


def _is_closed(text: str) -> bool:
    return text.count("(") == text.count(")") and text.count('"') % 2 == 0


def one_line(text: str) -> str:
    """In ASCII, so that the reason that is read back is the one that was given, whatever the locale."""
    return " ".join("".join(sign if sign.isascii() and sign.isprintable() else " " for sign in text).split())
