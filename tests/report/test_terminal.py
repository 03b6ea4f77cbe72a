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
    assert lines[1] == f"Can it do the task? {summary['conclusion'][0]['answer']}"
    claims = [claim["text"] for row in summary["conclusion"] for claim in row["claims"]]
    assert [line.strip() for line in lines if line.startswith("  ")] == claims
    assert lines[-1].startswith("Associations") and len(lines) <= 30


def test_text_is_neither_markup_nor_terminal_codes():
    text = "[/bold][red]:smile:\x1b[2J\x9b"
    findings = [{"section": "lens", "text": f"{text}."}]
    conclusion = [{"topic": "caution", "text": f"{text} "}]
    output = printed(
        summarize(standard()) | {"model": text, "findings": findings, "conclusion": conclusion}
    )
    assert output.count(r"[/bold][red]:smile:\x1b[2J\x9b") == 3
