"""Holding a run's shards against their manifests."""

from collections.abc import Collection, Iterator
from contextlib import suppress

from interp.errors import InterpError, notify
from interp.runs.folder import FolderBusy, RunFolder, manifest_file, shard_names, table_file
from interp.runs.schema import FIRST_PASS


def damaged_shards(folder: RunFolder) -> dict[str, str]:
    """The shards that cannot be trusted, each with what is wrong."""
    tables = _listed_tables(folder) | {"problems"}
    files = [path for table in tables for path in folder.path.glob(table_file(table, "[!.]*"))]
    names = set(shard_names([*files, *folder.path.glob(manifest_file("*"))]))
    if strays := sorted(path for path in files if path.stem not in names):
        notify(
            f"No receipt lists {strays[0]}, so it is left out, like any other such copy of a part. "
            "Move it away before you read the table with pandas, which would count its rows."
        )
    info, foreign = folder.info, set()
    if (folder.path / "summary.json").exists():
        due = {f"{FIRST_PASS}-{index:06}" for index in range(info.get("parts", 0))}
        foreign = {name for name in names - due if due and name.startswith(f"{FIRST_PASS}-")}
        names |= {*due, *info.get("follow_up_parts", ())}
    faults = {name: next(_faults(folder, name, tables), None) for name in sorted(names)}
    faults |= {name: f"the part {name} is another run's, so move it away" for name in foreign}
    return {name: fault for name, fault in faults.items() if fault}


def check_whole(folder: RunFolder) -> None:
    """Refuse to draw results from a run that has lost some of what it measured."""
    if folder.pending and folder.started:
        # Taking the lock finishes the change in which a process was killed.
        with suppress(FolderBusy), folder.locked():
            pass
    # A shard or stage that another process is storing just now looks damaged.
    busy = tuple(folder.pending)
    if faults := [why for name, why in damaged_shards(folder).items() if not name.startswith(busy)]:
        more = f", and {len(faults) - 3} more parts" if len(faults) > 3 else ""
        again = "Run the study's command again, which redoes just those parts, or restore"
        advice = f"{'Restore' if folder.is_from_earlier_release else again} them from a copy."
        raise InterpError(f"In {folder.path}, {'; '.join(faults[:3])}{more}. {advice}")


def discard(folder: RunFolder, shards: Collection[str], tables: Collection[str]) -> None:
    """Delete the shards' manifests, and their files in `tables` and in every listed table."""
    tables = {*tables, *_listed_tables(folder)}
    for shard in shards:
        names = (manifest_file(shard), *(table_file(table, shard) for table in tables))
        folder.change(shard, [(name, None) for name in names])


def _listed_tables(folder: RunFolder) -> set[str]:
    """The tables that some manifest lists. Any other folder of Parquet files is the user's."""
    return {path.parent.stem for shard in folder.manifests() for path in folder.table_files(shard)}


def _faults(folder: RunFolder, shard: str, tables: Collection[str]) -> Iterator[str]:
    manifest = folder.manifest(shard)
    if manifest is None:
        state = "damaged" if (folder.path / manifest_file(shard)).exists() else "missing"
        yield f"{manifest_file(shard)} is {state}"
        return
    for name, expected in manifest.files.items():
        if (checksum := folder.checksum(name)) != expected:
            yield f"{name} is {'damaged' if checksum else 'missing'}"
    for name in sorted(table_file(table, shard) for table in tables):
        if name not in manifest.files and (folder.path / name).exists():
            yield f"{name} is in no receipt"
