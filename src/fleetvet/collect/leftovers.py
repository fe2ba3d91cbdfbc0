"""Files that no reader knows. In a node's folder, one that is empty, cut or only an error is broken evidence."""

import re

from fleetvet.collect.files import HEAD_BYTES, File
from fleetvet.collect.reading import Reading, unreadable
from fleetvet.support.limits import MIB

# SuperBench's logs and settings, which may be empty or quote a tool, and what fleetvet itself writes.
_BY_PRODUCT = re.compile(
    r"/(sb[-.][^/]*\.(log|yaml)|mpi_pattern\.txt|verdicts\.(json|csv)|findings\.csv|junit\.xml|drain[^/]*\.(txt|sh)"
    r"|report\.html|(results-)?summary\.md|summaries\.parquet|fleetvet\.prom)\Z|/benchmarks/[^/]+/rank[0-9]+[^/]*/"
)
_NOT_OUTPUT = re.compile(r"\.(md|rst|html|py|sh|sbatch|ya?ml|toml|ini|conf|cfg|fio|lock|pid|done)\Z", re.IGNORECASE)
_ERROR_STREAM = re.compile(r"stderr|\.err\Z|\.e[0-9]+\Z")


def is_by_product(path: str) -> bool:
    return bool(_BY_PRODUCT.search(path))


def is_foreign(file: File) -> bool:
    """True if the name or location shows that the file is not a tool's result, whatever it quotes."""
    return is_by_product(file.plain_path) or bool(_NOT_OUTPUT.search(file.plain_path))


def leftover(file: File) -> Reading:
    """The reading of a file that no reader knows. Raises ValueError for an incomplete compressed file."""
    if not is_foreign(file) and (cause := _find_damage(file)):
        # Outside a node's folder it may be anything, and only the other files can tell whether it matters.
        return unreadable(file, file.owner, cause, "unreadable" if file.in_node_folder else "ignored")
    return Reading(file, file.owner, status="ignored")


def _find_damage(file: File) -> str | None:
    if file.compressed:
        with file.open() as stream:
            while stream.read(MIB):
                pass
    if len(data := file.read(HEAD_BYTES)) == HEAD_BYTES:
        return None if data.strip(b"\0") else "it begins with nothing but zero bytes, as a crash leaves a file"
    if not data.strip() and _ERROR_STREAM.search(file.name):
        return None
    from fleetvet.collect.tools.broken import what_is_wrong
    from fleetvet.collect.tools.text import clean

    return what_is_wrong(clean(data.decode("utf-8-sig", errors="replace")))
