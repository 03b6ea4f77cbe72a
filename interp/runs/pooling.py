"""Joining runs that differ only in seed into one run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from interp.analyses import registry
from interp.analyses.framework.columns import FILE_COLUMNS
from interp.errors import InterpError, notify
from interp.runs.damage import check_whole
from interp.runs.file_columns import file_columns
from interp.runs.folder import (
    UNFINISHED,
    Change,
    RunFolder,
    deletions,
    json_bytes,
    manifest_file,
    parquet_bytes,
    table_file,
)
from interp.runs.manifest import Manifest
from interp.runs.reporting import check_results_replaceable, write_results
from interp.runs.schema import FIRST_PASS, common_schema, conformed
from interp.runs.shards import with_columns
from interp.runs.study import PACE, PLACES, Study

_MODEL = ("identity", "tokenizer_identity", "dtype", "torch_hooks", "prefill_mode")


def write_pooled(paths: Sequence[Path], out: Path) -> None:
    """Each id gets its run's seed in front, as in `seed1/steps3/look_back1/0`."""
    sources, pooled = [RunFolder(path) for path in paths], RunFolder(out)
    _check_alike(sources)
    seeds = [source.tables.seed for source in sources]
    if custom := [n for n in sources[0].info["study"]["analyses"] if n not in registry.NAMES]:
        notify(
            f"The rows of {', '.join(custom)} are pooled, but a run holds no code with which to "
            "draw figures or sentences from them again."
        )
    with pooled.locked():
        if pooled.started and pooled.info.get("pooled_seeds") != seeds:
            raise InterpError(f"{out} holds another run. Choose another --out.")
        check_results_replaceable(pooled)
        pooled.remove_drafts()
        pooled.change("pool", _changes(sources, pooled))
        write_results(pooled)


def _check_alike(sources: Sequence[RunFolder]) -> None:
    if len(sources) < 2:
        raise InterpError("Pooling needs at least two runs.")
    seeds: dict[int, Path] = {}
    for source in sources:
        ours, theirs = _facts(sources[0]), _facts(source)
        if not (source.path / "summary.json").exists() or "pooled_seeds" in source.info:
            state = "pooled already" if "pooled_seeds" in source.info else "not finished"
            raise InterpError(f"{source.path} is {state}, and cannot be pooled.")
        check_whole(source)
        if source.info["format_version"] != sources[0].info["format_version"]:
            raise InterpError(
                f"Different releases of interp measured {sources[0].path} and {source.path}, by "
                "different rules, so they cannot be pooled. Run the earlier one's study again."
            )
        if name := next((name for name in ours if ours[name] != theirs.get(name)), None):
            raise InterpError(
                f"Only runs that differ in nothing but the seed can be pooled. {sources[0].path} "
                f"has {name} = {ours[name]}, and {source.path} has {theirs.get(name)}."
            )
        if (seed := source.tables.seed) in seeds:
            raise InterpError(
                f"{seeds[seed]} and {source.path} both have the seed {seed}, so pooling them would "
                "count each problem twice."
            )
        seeds[seed] = source.path


def _facts(source: RunFolder) -> dict[str, Any]:
    info = source.info
    study = Study().model_dump(mode="json") | info["study"]
    facts = {name: value for name, value in study.items() if name not in ("seed", *PLACES, *PACE)}
    facts |= {f"the model's {name}": info["model"].get(name) for name in _MODEL}
    # Earlier releases kept no such hash, so only our own families in our own words are known alike.
    built_in = not study["template"] and ":" not in (study["family"] or "")
    unknown = study["family"] if built_in else f"unknown for {source.path}"
    facts["the hash of its family and template"] = info.get("wording", unknown)
    if study["data"] or study["task"]:
        # The seed does not choose these problems, so a file that was edited shows here.
        facts["the hash of its problems and prompts"] = info["inputs"]
    for manifest in source.manifests(FIRST_PASS).values():
        versions = {name: work["version"] for name, work in manifest.work.items()}
        facts |= {f"the version of {name}": code for name, code in versions.items() if code}
    return facts


def _changes(sources: Sequence[RunFolder], pooled: RunFolder) -> Iterator[Change]:
    yield from UNFINISHED
    yield from deletions(pooled.manifests())
    schemas = _schemas(sources)
    counts: Counter[str] = Counter()
    # A question that two seeds share is one problem: the unit of resampling, and in one split.
    firsts: dict[str, tuple[str, str]] = {}
    for source in sources:
        prefix = f"seed{source.tables.seed}/"
        for shard, stored in source.manifests().items():
            stage = shard.rpartition("-")[0]
            name = f"{stage}-{counts[stage]:06}"
            counts[stage] += 1
            manifest = Manifest(usage=stored.usage)
            for table, rows in source.read_shard(shard).items():
                rows = _renamed(conformed(table, rows, schemas[table]), prefix)
                manifest.problems |= {id: [] for id in rows["problem_id"].unique().to_pylist()}
                content = parquet_bytes(_joined(rows, firsts) if table == "problems" else rows)
                yield manifest.add_file(table_file(table, name), content)
            yield manifest_file(name), manifest.to_bytes()
    cells = {
        f"seed{source.tables.seed}/{row.pop('problem_id')}": row
        for source in sources
        if (path := source.path / f"{FILE_COLUMNS}.parquet").exists()
        for row in pq.read_table(path).to_pylist()
    }
    yield f"{FILE_COLUMNS}.parquet", (columns := file_columns(cells)) and parquet_bytes(columns)
    of_one_seed = ("inputs", "follow_up_parts", "must_keep")
    info = {key: value for key, value in sources[0].info.items() if key not in of_one_seed}
    info |= {
        "pooled_seeds": [source.tables.seed for source in sources],
        "problems": len(firsts),
        "responses": sum(source.info["responses"] for source in sources),
        "parts": counts[FIRST_PASS],
    }
    yield "run.json", json_bytes(info)


def _schemas(sources: Sequence[RunFolder]) -> dict[str, pa.Schema]:
    by_table: dict[str, list[pa.Schema]] = {}
    for source in sources:
        for path in (path for shard in source.manifests() for path in source.table_files(shard)):
            by_table.setdefault(path.parent.stem, []).append(pq.read_schema(path))
    return {name: common_schema(name, schemas, None) for name, schemas in by_table.items()}


def _renamed(rows: pa.Table, prefix: str) -> pa.Table:
    ids = pc.binary_join_element_wise(prefix, rows["problem_id"], "")
    return rows.set_column(rows.schema.get_field_index("problem_id"), "problem_id", ids)


def _joined(problems: pa.Table, firsts: dict[str, tuple[str, str]]) -> pa.Table:
    rows = problems.select(["question", "problem_id", "split"]).to_pylist()
    owners = [firsts.setdefault(row["question"], (row["problem_id"], row["split"])) for row in rows]
    ids, splits = zip(*owners, strict=True)
    return with_columns(problems, {"source_id": list(ids), "split": list(splits)})
