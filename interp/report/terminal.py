"""A run's findings in a few lines of the terminal."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text


def run_title(summary: Mapping[str, Any]) -> str:
    """The model's name. A folder's full path is in `run.json`."""
    name = summary["model"] or "Scored responses"
    # The run may have been made on another system, and this kind of path reads both.
    return path.name if (path := PureWindowsPath(name)).root else name


def print_summary(summary: Mapping[str, Any], console: Console) -> None:
    """The model, the conclusion, and the first finding of each analysis that is not in it."""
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
    concluded = " ".join(row["text"] for row in summary["conclusion"])
    seen = {finding["section"] for finding in summary["findings"] if finding["text"] in concluded}
    for finding in summary["findings"]:
        if (section := finding["section"]) not in seen:
            grid.add_row(_text(section.replace("_", " ").capitalize()), _text(finding["text"]))
        seen.add(section)
    console.print(grid)


def print_conclusion(conclusion: Sequence[Mapping[str, Any]], console: Console) -> None:
    """Each question with its answer, and its claims beneath. An earlier release stored one text."""
    for row in conclusion:
        if row["topic"] == "caution":
            console.print(_text(row["text"], "bold yellow"))
            continue
        console.print(_text(row["question"], "cyan"), _text(row["answer"] or "", "bold"))
        for claim in row.get("claims", [row]):
            console.print(Padding.indent(_text(claim["text"]), 2))
    console.print()


def _text(text: str, style: str = "") -> Text:
    """Literal text: Rich reads no markup in a `Text`, and control characters are spelled out."""
    shown = (ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text)
    return Text("".join(shown), style)
