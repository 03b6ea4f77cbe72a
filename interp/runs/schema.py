"""The format of a run, and rows as tables with the columns that their work declares."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from interp.analyses.framework.work import Rows
from interp.errors import InterpError

FORMAT_VERSION = 3
#: The stage that gets the responses. Its shards are named after it.
FIRST_PASS = "batch"


def to_table(name: str, rows: Rows, schema: pa.Schema | None) -> pa.Table:
    """Rows, or columns, with every column of `schema`. Without one, the values decide the types."""
    if isinstance(rows, Mapping):
        columns = rows
    else:
        names = dict.fromkeys(key for row in rows for key in row)
        columns = {key: [row.get(key) for row in rows] for key in names}
    if schema is None:
        return pa.table({key: _inferred(name, key, values) for key, values in columns.items()})
    if unknown := set(columns) - set(schema.names):
        raise KeyError(f"{name} has no column {sorted(unknown)}")
    arrays = {
        key: pa.array(values, schema.field(key).type, from_pandas=True)
        for key, values in columns.items()
    }
    return conformed(name, pa.table(arrays), schema)


def joined(name: str, tables: Sequence[pa.Table], declared: pa.Schema | None) -> pa.Table:
    schema = common_schema(name, [table.schema for table in tables], declared)
    return pa.concat_tables([conformed(name, table, schema) for table in tables])


def common_schema(name: str, schemas: Sequence[pa.Schema], declared: pa.Schema | None) -> pa.Schema:
    """The declared columns, or else types that hold the values of every schema."""
    if declared is not None:
        return declared
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InterpError(
            f"A column of {name} has values of different kinds for different problems: {error}"
        ) from error


def conformed(name: str, table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with the columns of `schema`. Those that it lacks are missing in every row."""
    try:
        columns = [
            table[field.name].cast(field.type)
            if field.name in table.column_names
            else pa.nulls(len(table), field.type)
            for field in schema
        ]
    except pa.ArrowException as error:
        raise InterpError(f"A column of {name} cannot be stored without loss: {error}") from error
    return pa.Table.from_arrays(columns, schema=schema)


def _inferred(name: str, column: str, values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError) as error:
        raise InterpError(
            f"The column {column!r} of {name} cannot be stored: {error}. Give it numbers, text, "
            "booleans or lists of one kind."
        ) from error
