"""Fitting a figure to a paper's column, with its text at a size that can be read."""

import textwrap

import plotly.graph_objects as go

#: In inches: one column of a two-column paper, both, and their height.
COLUMN, PAGE, PAGE_HEIGHT = 3.3, 6.9, 9
#: At this many pixels to the inch, the theme's text is 7 points high.
PIXELS_PER_INCH = 125
_LETTER, _LINE, _PANEL_WIDTH = 8, 19, 210


def usual_width(figure: go.Figure) -> float:
    """In inches: one column, or two for a figure that in one would be too small or too tall."""
    layout = for_paper(figure, COLUMN).layout
    width, height = layout.width / PIXELS_PER_INCH, layout.height / PIXELS_PER_INCH
    return PAGE if width > 1.2 * COLUMN or height > PAGE_HEIGHT else COLUMN


def for_paper(figure: go.Figure, inches: float) -> go.Figure:
    """A copy whose layout suits that width."""
    figure = go.Figure(figure)
    layout = figure.layout
    # A figure that has a width needs it, and is scaled down whole.
    width = max(layout.width or 0, round(inches * PIXELS_PER_INCH))
    layout.update(width=width, height=layout.height or round(0.7 * width))
    if layout.meta == {"themed": True}:
        if width < _PANEL_WIDTH * layout.grid.columns:
            _stack_panels(figure)
        for axis in figure.select_yaxes(lambda axis: axis.categoryarray):
            names = ["<br>".join(textwrap.wrap(name, width // 14)) for name in axis.categoryarray]
            axis.update(tickvals=axis.categoryarray, ticktext=names, tickfont_size=11)
    lines = textwrap.wrap(layout.title.text or "", width // _LETTER, break_long_words=False)
    # A title with markup is the user's, and keeps its lines.
    if len(lines) > 1 and "<" not in layout.title.text:
        # Plotly places a title of several lines by its first baseline, and not by its top.
        layout.title.update(text="<br>".join(lines), pad_t=_LINE)
        layout.margin.t = (layout.margin.t or 60) + _LINE * (len(lines) - 1)
        layout.height += _LINE * (len(lines) - 1)
    if layout.showlegend:
        series = {trace.name for trace in figure.data if trace.name}
        per_row = max(1, width // (45 + 6 * max(map(len, series), default=0)))
        layout.height += _LINE * (len(series) // per_row)
    # Kaleido's PDF loses up to a line at the foot of a wide figure, so that one is left empty.
    if layout.showlegend and layout.legend.y == 0:
        layout.legend.y = _LINE / layout.height
    elif not layout.grid.rows or layout.grid.rows == 1:
        for axis in figure.select_xaxes(lambda axis: axis.title.text):
            axis.title.text += "<br> "
    return figure


def _stack_panels(figure: go.Figure) -> None:
    """Put the panels one under another, each with its own labels."""
    layout, axes = figure.layout, list(figure.select_yaxes())
    each = (layout.height - 30) / layout.grid.rows
    each = each + 20 if layout.yaxis.categoryarray else min(each, 260)
    layout.grid.update(rows=len(axes), columns=1, ygap=80 / each)
    layout.height = round(each * len(axes) + 60)
    for axis in axes:
        if axis.showticklabels is False:
            axis.update(showticklabels=True, title=layout.yaxis.title)
