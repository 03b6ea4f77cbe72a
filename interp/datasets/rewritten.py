"""Answers that a spreadsheet has rewritten, and that would make a right response wrong."""

import re
from collections.abc import Sequence

from interp.datasets.columns import refuse_decimal_comma
from interp.datasets.row import DataRow, excerpt
from interp.reading.numbers import whole_number
from interp.reading.references import DATE

_MONTH = r"(?:jan|f[eé][bv]|m[aä]r|mrz|a[pbv]r|ma[yi]|ju[nli]|aug|sep|o[ck]t|nov|d[eé][cz])\w?\.?"
_AS_TEXT = "Type it again in a cell that is formatted as text."
#: What a cell looks like, and what that says.
_FORMS = {
    rf"(?i)\d\d?(?:-|\. ){_MONTH}|{_MONTH}-\d\d": f"may be a fraction made a date. {_AS_TEXT}",
    r"#(?:NAME\?|(?:VALUE|REF|NUM|DIV/0)!|N/A|###+)": f"is a spreadsheet's error. {_AS_TEXT}",
}
# Spreadsheets write numbers of twelve digits or more in this way.
_EXPONENT = re.compile(r"-?\d\.(\d+)E\+(1[1-9]|[2-9]\d)")
_BRACKETED = re.compile(r"[$€£]?\([$€£]?\d+(?:,\d{3})*(?:\.\d+)?\)")
_GROUPED_BY_POINTS = re.compile(r"[-+−]?[1-9]\d{0,2}(?:\.\d{3})+(?: ?[€%])?")


def refuse_rewritten(rows: Sequence[DataRow], answers: Sequence[str]) -> None:
    """Stop at the first answer of a table whose first form cannot be known, and quote it."""
    cells = [(row, answer) for row, answer in zip(rows, answers, strict=True) if row.separator]
    others = [answer for _, answer in cells if whole_number(answer) is None]
    numeric = not any(re.search(r"(?<![\\\w])[^\W\d]{3}", answer) for answer in others)
    among_numbers = numeric and not all(DATE.fullmatch(answer) for _, answer in cells)
    only_bracketed = all(map(_BRACKETED.fullmatch, others))
    # An answer such as 2.5 shows that the point is the decimal mark.
    decimal_point = any(re.fullmatch(r"-?(?:0\.\d+|\d+\.(?:\d\d?|\d{4,}))", a) for _, a in cells)
    for row, answer in cells:
        cause = next((cause for form, cause in _FORMS.items() if re.fullmatch(form, answer)), None)
        if (short := _EXPONENT.fullmatch(answer)) and len(short[1]) < int(short[2]):
            cause = "may have lost digits. Write it in full, or with a small e."
        if among_numbers and DATE.fullmatch(answer):
            cause = f"may be a fraction or a ratio made a date or a time. {_AS_TEXT}"
        if only_bracketed and _BRACKETED.fullmatch(answer):
            cause = "may be a negative number. Write it with a minus."
        # Where the comma is the decimal mark, spreadsheets separate cells with something else.
        if row.separator != "," and not others and "$" not in answer:
            refuse_decimal_comma(row, "answer", answer)
        local = row.separator == ";" or (row.separator != "," and answer.endswith("0"))
        if local and not decimal_point and _GROUPED_BY_POINTS.fullmatch(answer):
            cause = "may have a point between thousands. Leave it out or, for a decimal, add a 0."
        if cause:
            raise row.error(f"the answer {excerpt(answer)} {cause}")
