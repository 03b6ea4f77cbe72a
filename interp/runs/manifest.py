"""A shard's manifest: which problems and work it holds, and in which files."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class Manifest:
    """A shard counts only as far as its manifest says.

    `problems` gives each problem's digest, split and source. `work` gives, for each piece of work
    that is done, its `version` and the `problems` that it covered. `files` maps paths inside the
    run folder to their SHA-256. `usage` counts seconds and tokens.
    """

    problems: dict[str, list[str]] = field(default_factory=dict)
    work: dict[str, dict[str, Any]] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    usage: dict[str, float] = field(default_factory=dict)

    @staticmethod
    def parse(content: bytes) -> "Manifest":
        """Raises ValueError for anything else."""
        fields = json.loads(content)
        if not isinstance(fields, dict) or "seconds" not in fields:
            raise ValueError("This is not a manifest.")
        held = {name: fields.pop(name, {}) for name in ("problems", "work", "files")}
        if not all(isinstance(value, dict) for value in held.values()) or not all(
            isinstance(count, int | float) for count in fields.values()
        ):
            raise ValueError("This is not a manifest.")
        return Manifest(**held, usage=fields)

    def to_bytes(self) -> bytes:
        held = asdict(self)
        return json.dumps({"seconds": 0, **held.pop("usage"), **held}, indent=1).encode() + b"\n"

    def add_file(self, path: str, content: bytes) -> tuple[str, bytes]:
        """List a file, and return the change that writes it."""
        self.files[path] = hashlib.sha256(content).hexdigest()
        return path, content

    def done(self, work: str, version: str) -> list[str]:
        """The problems on which this version of the work is done."""
        record = self.work.get(work, {})
        return record["problems"] if record.get("version") == version else []
