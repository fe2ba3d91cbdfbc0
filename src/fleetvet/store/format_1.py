"""Format 1 kept some facts in paths and messages alone. Its tables are given the columns that hold them now."""

import pyarrow as pa

from fleetvet.model.verify_result import FILE_NAME, PASSIVE


def with_new_columns(name: str, table: pa.Table) -> pa.Table:
    columns: dict[str, list[object]] = {}
    if name == "evidence" and "command" not in table.column_names:
        # A command's output was NODE/verify-result.json#COMMAND, or NODE/passive/verify-result.json#COMMAND.
        paths = [path.rpartition(f"/{FILE_NAME}#") for path in table["path"].to_pylist()]
        readers = table["reader"].to_pylist()
        columns["passive"] = [
            reader == PASSIVE or path[0].endswith("/passive") for path, reader in zip(paths, readers, strict=True)
        ]
        columns["command"] = [command if inside else "" for _, inside, command in paths]
    elif name == "attributes" and "hardware" not in table.column_names:
        columns = dict.fromkeys(("hardware", "measured_at"), [None] * len(table))
    elif name.endswith("findings") and "still_open" not in table.column_names:
        columns["still_open"] = [message.startswith("still open: ") for message in table["message"].to_pylist()]
    for column, values in columns.items():
        table = table.append_column(column, pa.array(values))
    return table
