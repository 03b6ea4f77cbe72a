"""A run's findings in a few lines of the terminal."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text


def run_title(summary: Mapping[str, Any]) -> str:
    """The model's name. A folder's full path is in `run.json`."""
    name = summary["model"] or "Scored responses"
    return PurePath(name).name if PurePath(name).is_absolute() else name


def print_summary(summary: Mapping[str, Any], console: Console) -> None:
    """The model, the conclusion, and the leading findings of each section."""
    count = summary["problems"]
    facts = [f"{count:,} problem{'s' * (count != 1)}"]
    if excluded := sum(summary["excluded"].values()):
        facts.append(f"responses or prefills left out: {excluded:,}")
    name = _text(run_title(summary), "bold")
    console.print(Text.assemble(name, "  ", _text(", ".join(facts), "dim")))
    print_conclusion(summary["conclusion"], console)
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", no_wrap=True)
    grid.add_column(overflow="fold")
    seen = set()
    for finding in summary["findings"]:
        title = "" if finding["section"] in seen else finding["section"].replace("_", " ")
        if title or finding.get("lead"):
            grid.add_row(_text(title.capitalize()), _text(finding["text"]))
        seen.add(finding["section"])
    console.print(grid)


def print_conclusion(conclusion: Sequence[Mapping[str, Any]], console: Console) -> None:
    for row in conclusion:
        if row["topic"] == "caution":
            parts = [_text(row["text"], "bold yellow")]
        else:
            answer = [_text(f"{row['answer']}.", "bold")] if row["answer"] else []
            parts = [_text(row["question"], "cyan"), *answer, _text(row["text"])]
        console.print(Text(" ").join(parts))
    console.print()


def _text(text: str, style: str = "") -> Text:
    """Literal text: Rich reads no markup in a `Text`, and control characters are spelled out."""
    shown = (ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text)
    return Text("".join(shown), style)
