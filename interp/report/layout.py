"""What every page shares: the templates, figures in sections, and the inlined scripts."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from interp.analyses.framework import catalog
from interp.charts import theme
from interp.charts.chart import Chart
from interp.report.explorer import to_json
from interp.report.figures import SECTIONS
from interp.report.marks import Marks
from interp.report.paths import Shortener
from interp.report.terminal import run_title
from interp.stats.tables import Tables
from interp.stats.wording import TOO_FEW

# A finding's intervals, which the page sets more lightly than its claim.
_ASIDE = re.compile(r"(\([^()]*\b(?:CI |n = |no interval)[^()]*\))")


def render(
    template: str,
    runs: Iterable[Tables],
    drawn: Sequence[tuple[Chart[Any], pd.DataFrame]],
    data: Mapping[str, Any],
    **context: Any,
) -> str:
    """One self-contained page with these figures, and no absolute path. Its scripts read `data`."""
    shortener = Shortener(runs)
    charts = [chart for chart, _ in drawn]
    marks = Marks({row["problem_id"]: i for i, row in enumerate(data.get("problems", ()))})
    figures = {
        chart.name: json.loads(chart.draw(numbers).to_json())
        | {"title": chart.title, "marks": marks.of(numbers), "lists_all": chart.lists_all}
        for chart, numbers in drawn
    }
    environment = Environment(
        loader=PackageLoader("interp.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # What is marked safe is a script, or the output of a macro, which has been through here.
        finalize=lambda value: value if hasattr(value, "__html__") else shortener.prose(str(value)),
    )
    environment.filters |= {"words": _words, "interval": _interval, "paragraphs": _paragraphs}
    environment.filters["asides"] = lambda text: _ASIDE.split(shortener.prose(text))
    environment.filters["run_title"] = run_title
    style = {"layout": theme.LAYOUT, "muted": theme.MUTED, "dark": theme.DARK}
    return environment.get_template(template).render(
        titles=SECTIONS
        | {c.section: _words(c.section).capitalize() for c in charts if c.section not in SECTIONS},
        measures=catalog.measures(),
        headlines={name: m.title for name, m in catalog.measures().items() if m.headline},
        charts=charts,
        data=to_json(
            shortener.data({"figures": figures, "lists": marks.lists, "theme": style, **data})
        ),
        plotly=get_plotlyjs(),
        **context,
    )


def settings(info: Mapping[str, Any]) -> dict[str, str]:
    """`run.json` as flat names and text."""
    flat = pd.json_normalize(dict(info)).to_dict("records")
    return {
        str(name): value
        if isinstance(value, str)
        else json.dumps(value, default=str, ensure_ascii=False)
        for row in flat
        for name, value in row.items()
        if value is not None
    }


def _words(name: object) -> str:
    return str(name).replace("_", " ")


def _paragraphs(text: str, findings: Iterable[Mapping[str, Any]]) -> list[str]:
    """An answer of the conclusion, cut before each claim that it holds."""
    starts = {0, len(text), *(max(0, text.find(finding["text"])) for finding in findings)}
    return [text[start:end] for start, end in pairwise(sorted(starts))]


def _interval(row: Mapping[str, Any], form: str = ".2f") -> str:
    if pd.isna(row["low"]) or pd.isna(row["high"]):
        return TOO_FEW
    return f"{row['low']:{form}} to {row['high']:{form}}"
