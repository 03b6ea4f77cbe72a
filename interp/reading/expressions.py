"""Arithmetic and comparisons in Python's syntax. They are parsed and walked, never run."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from interp.errors import InterpError
from interp.reading.values import Number

MAX_CHARACTERS = 20_000
MAX_DEPTH = 50
MAX_DIGITS = 100

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.And, ast.Or, ast.Name, ast.Load)


class Undefined(InterpError):
    """An expression has no value, as after a division by zero."""


def parse_source(source: str) -> ast.Module:
    """Python's syntax tree of `source`, or a message that says what is wrong with it."""
    if len(source) > MAX_CHARACTERS:
        raise InterpError(f"It has {len(source):,} characters; the limit is {MAX_CHARACTERS:,}.")
    try:
        # Python comments on style, as in `2(3)`, through warnings.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        raise InterpError(f"Line {error.lineno or 1} is not valid Python: {error.msg}.") from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InterpError("It is nested too deeply, or is not text.") from error


def parse_expression(source: str) -> ast.expr:
    """The tree of one expression that `evaluate` can work out.

    >>> evaluate(parse_expression("2 * (a - 1)"), {"a": 4})
    6
    """
    match parse_source(source.strip()).body:
        case [ast.Expr(value=expression)]:
            check(expression)
            return expression
    raise InterpError("It is not one expression.")


def check(expression: ast.expr) -> None:
    """Refuse anything but numbers, names, `+ - * / // %`, comparisons, `and`, `or` and `not`."""
    level: list[ast.AST] = [expression]
    for _ in range(MAX_DEPTH):
        for node in level:
            number = isinstance(node, ast.Constant) and isinstance(node.value, int | float)
            if not (number or isinstance(node, _STRUCTURE) or type(node) in _OPERATORS):
                raise InterpError(
                    f"Line {expression.lineno} has an expression that is not supported "
                    f"({type(node).__name__}). Use numbers, variables, + - * / // %, comparisons, "
                    "and, or and not."
                )
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InterpError(f"Line {expression.lineno} is nested more than {MAX_DEPTH} deep.")


def evaluate(node: ast.expr, values: Mapping[str, Number]) -> Number:
    """What Python would give for a checked expression, with `values` for its names."""
    try:
        value = _evaluate(node, values)
    except ZeroDivisionError as error:
        raise Undefined(f"Line {node.lineno} divides by zero.") from error
    except OverflowError:
        value = math.inf
    if not abs(value) < 10**MAX_DIGITS:
        raise Undefined(f"Line {node.lineno} has a value of more than {MAX_DIGITS} digits.")
    return value


def _evaluate(node: ast.expr, values: Mapping[str, Number]) -> Any:
    match node:
        case ast.Name(id=name) if name not in values:
            raise Undefined(f"Line {node.lineno} reads {name}, which has no value there.")
        case ast.Name(id=name):
            return values[name]
        case ast.UnaryOp(op=op, operand=operand):
            return _OPERATORS[type(op)](evaluate(operand, values))
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](evaluate(left, values), evaluate(right, values))
        case ast.BoolOp(op=op, values=parts):
            for part in parts:
                value = evaluate(part, values)
                if bool(value) == isinstance(op, ast.Or):
                    break
            return value
        case ast.Compare(left=left, ops=ops, comparators=others):
            value = evaluate(left, values)
            for comparison, other in zip(ops, others, strict=True):
                previous, value = value, evaluate(other, values)
                if not _OPERATORS[type(comparison)](previous, value):
                    return False
            return True
    assert isinstance(node, ast.Constant)
    return node.value


def names(expression: ast.expr) -> list[str]:
    """The names that an expression reads, in the order in which they are written, with repeats."""
    nodes = [node for node in ast.walk(expression) if isinstance(node, ast.Name)]
    return [node.id for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset))]
