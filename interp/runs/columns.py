"""Keeping the parts of a table alike, where its values decide its columns."""

import hashlib
from collections.abc import Sequence

import pyarrow.parquet as pq

from interp.analyses.framework.work import Work
from interp.runs.folder import RunFolder, parquet_bytes, receipt_file, table_file
from interp.runs.schema import common_schema, conformed


def settle_columns(folder: RunFolder, works: Sequence[Work]) -> None:
    """Give all parts of a table the same columns and types, which pandas needs to read them."""
    for name, declared in {n: s for work in works for n, s in work.tables.items()}.items():
        paths = folder.part_files(name)
        schemas = {path: pq.read_schema(path) for path in paths}
        if not schemas:
            continue
        schema = common_schema(name, list(schemas.values()), declared)
        for path in (path for path, own in schemas.items() if not own.equals(schema)):
            if receipt := folder.receipt(part := path.stem):
                content = parquet_bytes(conformed(name, pq.read_table(path), schema))
                receipt.files[table_file(name, part)] = hashlib.sha256(content).hexdigest()
                files = {table_file(name, part): content, receipt_file(part): receipt.to_bytes()}
                folder.change(part, files.items())
