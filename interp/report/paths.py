"""Keeping the user's folders out of a page, which gets shared and attached to blind reviews."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from interp.stats.tables import Tables

_START = r"(?:file://|(?<![\w./\\<…)\]}])(?!(?<=:)//))"
_ROOT = r"(?:~?/|[A-Za-z]:[/\\]+)"
_FOLDERS = r"""(?:[^\s/\\'"<>]+[/\\]+)"""
# Only quotes tell that a space belongs to a folder's name.
_ANY_PATH = rf"""(?<=['"]){_ROOT}(?:[^\n/\\'"<>]+[/\\]+)+|{_START}{_ROOT}{_FOLDERS}+"""
# In embedded data, these hold what we say of a response. The rest is a model's text, or numbers.
_OUR_WORDS = ("error", "problem_id", "source_id", "task", "featured", "title", "name")


class Shortener:
    """Cuts absolute paths to their last part.

    >>> Shortener([]).prose("Cannot read /home/ada/study/rows.csv, nor 3/4/5 of https://a.org/b/c.")
    'Cannot read …/rows.csv, nor 3/4/5 of https://a.org/b/c.'
    """

    def __init__(self, runs: Iterable[Tables]):
        paths: list[object] = [
            Path(folder, "_") for folder in (Path.cwd(), Path.home(), sys.prefix)
        ]
        paths.append(__file__)
        for run in runs:
            paths += [run.source.resolve()] if isinstance(run.source, Path) else []
            paths += _texts(run.info)
        # The run may have been made on another system. A lone /usr or /home tells nothing.
        folders = {
            str(folder)
            for path in paths
            for kind in (PurePosixPath, PureWindowsPath)
            if (typed := kind(str(path))).is_absolute()
            for folder in typed.parents
            if len(folder.parts) > 2
        }
        known = [
            r"[/\\]+".join(map(re.escape, re.split(r"[/\\]+", folder)))
            for folder in sorted(folders, key=len, reverse=True)
        ]
        ending = rf"(?:[/\\]+{_FOLDERS}*|(?![\w-]|\.\w))"
        local = rf"(?:file://|(?<![\w./\\]))(?:{'|'.join(known) or '(?!)'}){ending}"
        self._local, self._any = re.compile(local), re.compile(f"{local}|{_ANY_PATH}")

    def prose(self, text: str) -> str:
        """For what we write, in which anything that looks like an absolute path is one."""
        return self._any.sub("…/", text)

    def data(self, value: Any, key: str = "") -> Any:
        """For JSON. A response may speak of paths, so it loses only the folders of the run."""
        if isinstance(value, str):
            return (self._any if key in _OUR_WORDS else self._local).sub("…/", value)
        if isinstance(value, Mapping):
            return {self.data(name): self.data(item, name) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(item, key) for item in value]
        return value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
