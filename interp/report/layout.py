"""What every page shares: the templates, figures in sections, and the inlined scripts."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from interp.analyses.framework import catalog
from interp.charts import theme
from interp.charts.cases import CASES
from interp.charts.chart import FEATURED, Chart
from interp.charts.records import plain
from interp.report.explorer import to_json
from interp.report.figures import SECTIONS, with_title
from interp.report.marks import Marks
from interp.report.panels import cell
from interp.report.paths import Shortener
from interp.report.terminal import run_title
from interp.stats.tables import Tables

# A finding's intervals, which the page sets more lightly than its claim.
_ASIDE = re.compile(r"(\([^()]*\b(?:CI |n = |no interval)[^()]*\))")
# An interval this wide is a quarter of a scale of shares.
_LONG_WHISKER = 0.25


def render(
    template: str,
    runs: Iterable[Tables],
    drawn: Iterable[tuple[Chart[Any], pd.DataFrame]],
    data: Mapping[str, Any],
    **context: Any,
) -> str:
    """One self-contained page with these figures, and no absolute path. Its scripts read `data`."""
    shortener = Shortener(runs)
    marks = Marks({row["problem_id"]: i for i, row in enumerate(data.get("problems", ()))})
    figures = {}
    for chart, numbers in drawn:
        if not _says_nothing(numbers, figure := chart.draw(numbers)):
            figures[chart.name] = _for_page(chart, numbers, figure) | {"marks": marks.of(numbers)}
    environment = Environment(
        loader=PackageLoader("interp.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # What is marked safe is a script, or the output of a macro, which has been through here.
        finalize=lambda value: value if hasattr(value, "__html__") else shortener.prose(str(value)),
    )
    environment.filters["asides"] = lambda text: _ASIDE.split(shortener.prose(text))
    environment.filters["run_title"] = lambda summary: shortener.prose(run_title(summary))
    style = {"layout": theme.LAYOUT, "dark": theme.DARK}
    data = {"figures": figures, "lists": list(marks.lists), "theme": style, **data}
    return environment.get_template(template).render(
        titles=SECTIONS,
        featured_section=FEATURED,
        headlines={name: m for name, m in catalog.measures().items() if m.headline},
        figures=figures,
        data=to_json(shortener.data(data)),
        plotly=get_plotlyjs(),
        **context,
    )


def _says_nothing(numbers: pd.DataFrame, figure: go.Figure) -> bool:
    """A single dot, or long whiskers that each cover every mark and any line of reference."""
    if "low" not in numbers:
        return False
    rules = [rule.y0 if "domain" in rule.xref else rule.x0 for rule in figure.layout.shapes]
    levels, low, high = [*numbers["estimate"], *rules], numbers["low"], numbers["high"]
    tells = (low > min(levels)) | (high < max(levels)) | (high - low < _LONG_WHISKER)
    return len(numbers) == 1 or (low.notna().any() and not tells.any())


def _for_page(chart: Chart[Any], numbers: pd.DataFrame, figure: go.Figure) -> dict[str, Any]:
    """What the templates and scripts know of a figure. `saved` is its layout as a file."""
    shown = json.loads(figure.to_json())
    shown["saved"] = json.loads(with_title(chart, figure).to_json())["layout"]
    shown |= {key: getattr(chart, key) for key in ("title", "section", "needs", "lists_all")}
    shown["caption"] = chart.caption_for(numbers)
    if CASES in numbers:
        shown["problems"] = len(set().union(*(c.problems for c in numbers[CASES].dropna())))
    elif "n" in numbers:
        shown["largest_n"] = int(numbers["n"].fillna(0).max())
    # The theme's marks hold their own numbers, but for what a click on one has to find.
    kept = numbers.filter(["condition", "layer", "head"]) if "estimate" in numbers else numbers
    shown["columns"] = {name: list(map(cell, plain(kept[name]))) for name in kept}
    return shown


def settings(info: Mapping[str, Any]) -> dict[str, str]:
    """`run.json` as flat names and text."""
    flat = pd.json_normalize(dict(info)).to_dict("records")
    as_json = partial(json.dumps, default=str, ensure_ascii=False)
    known = ((name, value) for row in flat for name, value in row.items() if value is not None)
    return {str(name): value if isinstance(value, str) else as_json(value) for name, value in known}
