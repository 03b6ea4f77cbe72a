"""A run's findings in a few lines of the terminal."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text


def print_summary(summary: Mapping[str, Any], console: Console) -> None:
    """The model, the headline, and the first finding of each section."""
    count = summary["problems"]
    name = _text(summary["model"] or "Responses", "bold")
    console.print(name + Text(f"  {count:,} problem{'s' * (count != 1)}", "not bold dim"))
    if summary["headline"]:
        console.print(_text(summary["headline"]))
    leading: dict[str, str] = {}
    for finding in summary["findings"]:
        leading.setdefault(finding["section"], finding["text"])
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="cyan", no_wrap=True)
    grid.add_column(overflow="fold")
    for section, text in leading.items():
        grid.add_row(_text(section.replace("_", " ").capitalize()), _text(text))
    if leading:
        console.print("", grid)


def _text(text: str, style: str = "") -> Text:
    """Literal text: Rich reads no markup in a `Text`, and control characters are spelled out."""
    shown = (ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs") else c for c in text)
    return Text("".join(shown), style)
