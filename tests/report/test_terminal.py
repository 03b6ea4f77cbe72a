import pytest
from rich.console import Console

from interp.report.terminal import print_summary
from tests.report.runs import standard, summarize

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("standard")]


def printed(summary):
    console = Console(width=1000, color_system=None)
    with console.capture() as capture:
        print_summary(summary, console)
    return capture.get()


def test_the_summary_is_short_and_leads_with_the_conclusion():
    summary = summarize(standard())
    lines = printed(summary).splitlines()
    assert "36 problems" in lines[0] and "left out: 1" in lines[0]
    for line, row in zip(lines[1:6], summary["conclusion"], strict=True):
        assert line.startswith(row["question"]) and line.endswith(row["text"])
    assert summary["findings"][0]["text"] in lines[7]
    assert lines[8].startswith("Necessity")
    assert len(lines) <= 16


def test_text_is_neither_markup_nor_terminal_codes():
    text = "[/bold][red]:smile:\x1b[2J\x9b"
    findings = [{"section": "lens", "text": text}]
    conclusion = [{"topic": "caution", "text": text}]
    output = printed(
        summarize(standard()) | {"model": text, "findings": findings, "conclusion": conclusion}
    )
    assert output.count(r"[/bold][red]:smile:\x1b[2J\x9b") == 3
