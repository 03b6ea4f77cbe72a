"""Rows in the published layout of arithmetic procedures: `algorithm`, `x` and `y`."""

import math
import re
from pathlib import Path

from interp.datasets.columns import PROCEDURE_COLUMNS, Columns, refuse_decimal_comma
from interp.datasets.row import DataRow, excerpt
from interp.errors import InterpError
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import SYMBOLS, Call, parse_procedure
from interp.families.problem import Problem
from interp.reading.numbers import whole_number
from interp.reading.values import Number, from_text, to_float

_PUBLISHED_PATH = re.compile(
    rf"(?:^|/)range_(\d+)_(\d+)/(?:int|float)/look_back(\d{{1,4}})/({'|'.join(SYMBOLS)})\.\w+$"
)


def read_procedure(row: DataRow, columns: Columns, path: Path) -> Problem:
    """The row's problem. A `path` like the published files' gives tags that the row lacks."""
    return procedure_problem("", _call(row, columns), **_path_tags(path) | _row_tags(row, columns))


def is_procedure(row: DataRow, columns: Columns) -> bool:
    filled = [columns.value(row, name) is not None for name in PROCEDURE_COLUMNS]
    if columns.value(row, "question") is not None:
        return all(filled)
    return any(filled) or columns.key(row, "algorithm") is not None


def _path_tags(path: Path) -> dict[str, str | int]:
    match = _PUBLISHED_PATH.search(path.absolute().as_posix())
    if match is None:
        return {}
    return {"range": f"{match[1]}-{match[2]}", "look_back": int(match[3]), "operation": match[4]}


def _row_tags(row: DataRow, columns: Columns) -> dict[str, str | int]:
    """A short procedure need not use all of its look-back, or all of its operators."""
    tags: dict[str, str | int] = {}
    if text := columns.optional_text(row, "look_back"):
        if not (whole := re.fullmatch(r"([1-9]\d{0,4})(?:\.0*)?", text)):
            raise row.error(f"the look_back {excerpt(text)} is not a whole number from 1.")
        tags["look_back"] = int(whole[1])
    if operation := columns.optional_text(row, "operation"):
        tags["operation"] = operation.lower()
    return tags


def _call(row: DataRow, columns: Columns) -> Call:
    algorithm = columns.text(row, "algorithm")
    x, y = (_input(row, name, columns.text(row, name)) for name in ("x", "y"))
    try:
        call = Call(parse_procedure(algorithm), x, y)
        result = call.result
    except InterpError as error:
        raise row.error(str(error)) from error
    stated = columns.optional_text(row, "expected_output")
    if stated and not _agrees(row, stated, result):
        true = excerpt(str(result))
        raise row.error(f"expected_output is {excerpt(stated)}, but the procedure returns {true}.")
    return call


def _input(row: DataRow, name: str, text: str) -> Number:
    # The published inputs have three decimals, so 3,142 is as likely a decimal as thousands.
    refuse_decimal_comma(row, f"input {name}", text)
    value = whole_number(text)
    if value is None:
        raise row.error(f"the input {name} {excerpt(text)} is not a finite number.")
    return value


def _agrees(row: DataRow, text: str, result: Number) -> bool:
    """Whether `text` is `result`, up to the rounding of a spreadsheet."""
    try:
        stated: Number | None = from_text(text)
    except ValueError:
        if not isinstance(result, int):
            refuse_decimal_comma(row, "expected_output", text)
        stated = whole_number(text)
    if stated is None or (isinstance(stated, int) and isinstance(result, int)):
        return stated == result
    left, right = to_float(stated), to_float(result)
    both_nan = math.isnan(left) and math.isnan(right)
    return both_nan or math.isclose(left, right, rel_tol=1e-5, abs_tol=1e-3)
