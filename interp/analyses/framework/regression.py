"""Several signals against one outcome of the steps, with errors clustered by problem."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import scipy
from jaxtyping import Float
from pandas.api.types import infer_dtype, is_list_like, is_numeric_dtype

from interp.analyses.framework.curves import check_known, listed
from interp.charts.plots import dots
from interp.charts.plotted import Plotted
from interp.charts.theme import Axis
from interp.errors import InterpError, notify
from interp.stats.intervals import MIN_PROBLEMS, floats, parse_numbers

_LATEX = {mark: "\\" + mark for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    **{mark: f"${mark}$" for mark in "<>|"},
}


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Plotted):
    """A row for each `term`. `sd` is the term's standard deviation, by which the figure scales."""

    def to_latex(self) -> str:
        """A `tabular` that needs no package."""
        lines = [r"Term & Coefficient & Std.\ error & 95\% interval & $p$ \\", r"\hline"]
        for row in self.data.to_dict("records"):
            low, high, *cells = (_number(row[n]) for n in ("low", "high", "estimate", "std_error"))
            cells.append("--" if pd.isna(row["low"]) else f"[{low}, {high}]")
            cells.append("$<0.001$" if row["p"] < 0.001 else _number(row["p"]))
            # Without the braces, a name that starts with [ or * would belong to the line break.
            lines.append(" & ".join([f"{{{_latex(row['term'])}}}", *cells]) + r" \\")
        note = rf"\multicolumn{{5}}{{p{{0.9\linewidth}}}}{{\footnotesize {_latex(self.title)}.}} \\"
        body = "\n".join([r"\hline", *lines, r"\hline", note])
        return f"\\begin{{tabular}}{{lrrcr}}\n{body}\n\\end{{tabular}}\n"


def regress(steps: pd.DataFrame, outcome: str, signals: Any, given: Any) -> Regression:
    """Logistic for an outcome that is true or false, and otherwise linear."""
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.regression.linear_model import OLS

    terms = listed([*listed(signals), *listed(given)])
    rows = _complete_rows(steps, outcome, terms)
    values, design = floats(rows[outcome]), _design(rows[terms])
    known = _identified(design)
    if len(rows) <= len(known):
        raise InterpError(f"{len(rows)} steps are too few to estimate {len(design.columns)} terms.")
    predictors, problems = design[known].to_numpy(), pd.factorize(rows["source_id"])[0]
    is_logistic = infer_dtype(rows[outcome]) == "boolean"
    if is_logistic and _separates(predictors, values):
        is_logistic = False
        notify(
            f"The terms separate {outcome} perfectly in some or all steps, so a logistic "
            "regression has no finite coefficients. This is a linear one, of the probability."
        )
    model = (Logit if is_logistic else OLS)(values, predictors)
    options: dict[str, Any] = {"disp": False, "maxiter": 200} if is_logistic else {}
    count = problems.max() + 1
    if count >= max(MIN_PROBLEMS, len(known) + 1):
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": problems}, use_t=True, **options)
        numbers = np.column_stack([fit.params, fit.bse, fit.conf_int(), fit.pvalues])
    else:
        notify(
            f"The steps come from {count} problems. Errors clustered by problem need at least "
            f"{MIN_PROBLEMS}, and more than there are terms, so none are given."
        )
        numbers = np.column_stack([model.fit(**options).params, np.full((len(known), 4), np.nan)])
    data = pd.DataFrame(numbers, known, ["estimate", "std_error", "low", "high", "p"])
    data = data.reindex(design.columns).assign(n=len(rows), problems=count, sd=design.std())
    title = (
        f"{'Logistic' if is_logistic else 'Linear'} regression of {outcome}: {len(rows):,} steps, "
        f"clustered in {count:,} problems"
    )
    return Regression(data.reset_index(names="term"), title, _draw)


def _complete_rows(steps: pd.DataFrame, outcome: str, terms: Sequence[str]) -> pd.DataFrame:
    if not terms or outcome in terms:
        raise InterpError("A regression needs at least one term, and its outcome cannot be one.")
    for name in (outcome, *terms):
        check_known(name, steps, "column named")
        if steps[name].isna().all():
            raise InterpError(f"No step has a value of {name}. Run the analysis that measures it.")
        if is_list_like(steps[name].dropna().iloc[0]):
            raise InterpError(f"The column {name!r} holds lists, which a regression cannot take.")
        if is_numeric_dtype(steps[name]) and np.isinf(floats(steps[name])).any():
            raise InterpError(f"The column {name!r} has infinite values.")
    rows = steps.dropna(subset=[outcome, *terms])
    # A step's values, such as `expected`, are stored as text even where they are numbers.
    for name in (name for name in (outcome, *terms) if not is_numeric_dtype(rows[name])):
        if np.isfinite(numbers := parse_numbers(rows[name])).all():
            rows = rows.assign(**{name: numbers})
    if not is_numeric_dtype(rows[outcome]):
        raise InterpError(f"The outcome must be a number, or true or false. {outcome} is text.")
    if rows[outcome].nunique() < 2:
        raise InterpError(
            f"{outcome} does not vary in the {len(rows):,} steps that have every term, so there "
            "is nothing to explain."
        )
    return rows


def _design(terms: pd.DataFrame) -> pd.DataFrame:
    """An intercept, the numbers, and for a text an indicator of each value but the first."""
    texts = [name for name in terms if not is_numeric_dtype(terms[name])]
    design = pd.get_dummies(terms, prefix_sep=" = ", columns=texts, drop_first=True).astype(float)
    design.insert(0, "(intercept)", 1.0)
    return design


def _identified(design: pd.DataFrame) -> list[str]:
    """The terms that add something to those before them."""
    scaled, known = design / design.abs().max().replace(0, 1), list[str]()
    for name in design:
        if np.linalg.matrix_rank(scaled[[*known, name]].to_numpy()) > len(known):
            known.append(name)
    if others := [name for name in design if name not in known]:
        notify(f"These terms are constant or follow from others, so have no estimate: {others}.")
    return known


def _separates(predictors: Float[np.ndarray, "row term"], holds: Float[np.ndarray, " row"]) -> bool:
    """Whether some direction puts no step on the wrong side, and some step on the right one."""
    sides = (2 * holds - 1)[:, None] * predictors / np.abs(predictors).max(axis=0)
    best = scipy.optimize.linprog(-sides.sum(axis=0), -sides, np.zeros(len(sides)), bounds=(-1, 1))
    return bool(best.success and -best.fun > 1e-5)


def _draw(data: pd.DataFrame) -> go.Figure:
    terms = data[1:].assign(line="estimate and 95% interval")
    scaled = terms.assign(**{end: terms[end] * terms["sd"] for end in ("estimate", "low", "high")})
    axis = Axis("Coefficient per standard deviation", reference=0)
    return dots(scaled, "term", "Term", axis, "line")


def _number(value: float) -> str:
    digits, _, exponent = f"{value:.3g}".partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return "--" if pd.isna(value) else f"${digits}{power}$"


def _latex(text: str) -> str:
    r"""Text that plain LaTeX sets as it stands. A character that it lacks is given by its number.

    >>> print(_latex("50% of x_1 in é or 中"))
    50\% of x\_1 in é or U+4E2D
    """

    def spelled(char: str) -> str:
        is_latin = char <= "ÿ" and unicodedata.normalize("NFD", char)[0].isascii()
        return _LATEX.get(char, char) if is_latin and char.isprintable() else f"U+{ord(char):04X}"

    return "".join(map(spelled, text))
