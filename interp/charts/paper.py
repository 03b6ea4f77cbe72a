"""Fitting a figure to a paper's column, with its text at a size that can be read."""

import textwrap

import plotly.graph_objects as go

#: In inches: one column of a two-column paper, and both.
COLUMN, PAGE = 3.3, 6.9
#: At this many pixels to the inch, the theme's text is 7 points high.
PIXELS_PER_INCH = 125
_LETTER, _LINE, _PANEL_WIDTH = 7, 19, 260


def usual_width(figure: go.Figure) -> float:
    """In inches: one column, or two for a figure that sets a width too large to read in one."""
    return PAGE if (figure.layout.width or 0) > 1.2 * COLUMN * PIXELS_PER_INCH else COLUMN


def for_paper(figure: go.Figure, inches: float) -> go.Figure:
    """A copy whose layout suits that width."""
    figure = go.Figure(figure)
    layout = figure.layout
    # A figure that has a width needs it, and is scaled down whole.
    width = max(layout.width or 0, round(inches * PIXELS_PER_INCH))
    layout.update(width=width, height=layout.height or round(0.7 * width))
    if layout.grid.columns and width < _PANEL_WIDTH * min(layout.grid.columns, 3):
        _stack_panels(figure)
    if layout.title.text and layout.margin.t:
        lines = textwrap.wrap(layout.title.text, width // _LETTER, break_long_words=False)
        layout.title.text = "<br>".join(lines)
        layout.margin.t += _LINE * (len(lines) - 1)
    if layout.showlegend:
        names = {trace.name for trace in figure.data if trace.name}
        per_row = max(1, width // (45 + 6 * max(map(len, names), default=0)))
        layout.height += _LINE * (len(names) // per_row)
    return figure


def _stack_panels(figure: go.Figure) -> None:
    """Put the panels one under another, each with its own labels."""
    layout, axes = figure.layout, list(figure.select_yaxes())
    each = (layout.height - 30) / layout.grid.rows
    layout.grid.update(rows=len(axes), columns=1, ygap=80 / each)
    layout.height = round(each * len(axes) + 60)
    for axis in axes:
        if axis.showticklabels is False:
            axis.update(showticklabels=True, title=layout.yaxis.title)
        if axis.categoryarray:
            names = ["<br>".join(textwrap.wrap(name, 24)) for name in axis.categoryarray]
            axis.update(tickvals=axis.categoryarray, ticktext=names, tickfont_size=11)
