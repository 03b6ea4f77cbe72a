"""Stored activations, read back without holding them all in memory."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from interp.stats.ridge import Vectors
from interp.stats.tables import Tables

_SITE = ["model", "prompt", "role", "layer"]
BOUNDARIES = {"model": ["trained"], "prompt": ["trace"], "role": ["boundary"]}


def read_sites(
    tables: Tables, **where: Collection[Any]
) -> Iterator[tuple[dict[str, Any], pd.DataFrame, Vectors]]:
    """For each model, prompt, role and layer: those four, its rows, and their vectors.

    The rows have `problem_id`, `step`, and `vector`, an index into the vectors. One pass over the
    table sorts the vectors into temporary files, which are mapped rather than loaded.
    """
    keys: dict[tuple[Any, ...], list[pd.DataFrame]] = defaultdict(list)
    paths: dict[tuple[Any, ...], Path] = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for batch in tables.batches("activations", None, **where):
            for site, part in batch.groupby(_SITE):
                keys[site].append(part[["problem_id", "step"]])
                with paths.setdefault(site, Path(folder, str(len(paths)))).open("ab") as file:
                    # A value that overflowed float16 becomes the largest that float16 holds.
                    np.nan_to_num(np.stack(list(part["vector"]), dtype=np.float16)).tofile(file)
        for site in sorted(keys):
            rows = pd.concat(keys[site], ignore_index=True).reset_index(names="vector")
            vectors = np.memmap(paths[site], np.float16, "r").reshape(len(rows), -1)
            yield dict(zip(_SITE, site, strict=True)), rows, vectors
