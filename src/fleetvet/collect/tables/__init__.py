"""CSV, Parquet and Excel tables: `sheets` opens them and reads their cells, `readings` says what they mean."""

import re

# Column names, as `plain` spells them.
NODE_COLUMNS = ("node", "node_name", "nodename", "hostname", "host_name", "host", "node_id", "nodes")


def plain(header: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().strip('"').strip().lower())
