"""The subset of Python that the `program` family takes, as plain statements."""

import ast
import re
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from interp.errors import InterpError
from interp.reading.expressions import check, evaluate, names, parse_source
from interp.reading.sentences import Span
from interp.reading.values import Number

MAX_NESTING = 20

_FENCED = re.compile(r"^[ \t]*```\w*[ \t]*\n(.*?)^[ \t]*```", re.M | re.S)


@dataclass(frozen=True, eq=False)
class Line:
    """One statement, with the lines that it controls.

    `target` is the variable that an assignment or a `for` sets. `expressions` has the assigned or
    printed value, the condition, or the arguments of `range`. `x += 1` is held as `x = x + 1`.
    """

    statement: ast.stmt
    kind: Literal["assign", "if", "while", "for", "print"]
    target: str | None
    expressions: tuple[ast.expr, ...]
    body: tuple["Line", ...] = ()
    otherwise: tuple["Line", ...] = ()

    @property
    def number(self) -> int:
        return self.statement.lineno

    @cached_property
    def code(self) -> str:
        return ", ".join(map(ast.unparse, self.expressions))

    @cached_property
    def variables(self) -> list[str]:
        return [name for expression in self.expressions for name in names(expression)]

    @cached_property
    def targets(self) -> set[str]:
        """The variables that this line, or one that it controls, could set."""
        return {line.target for line in self.walk() if line.target}

    def walk(self) -> list["Line"]:
        """This line and all that it controls."""
        return [self, *(line for child in self.body + self.otherwise for line in child.walk())]


@dataclass(frozen=True)
class Code:
    """A program: the constants that it starts by setting, and its other lines, the last a print."""

    source: str
    inputs: dict[str, Number]
    lines: tuple[Line, ...]

    def walk(self) -> list[Line]:
        return [line for top in self.lines for line in top.walk()]

    def spans(self, text: str) -> dict[Line, Span]:
        """Where each statement stands in the text that was parsed, without any body."""
        rows, starts, end = self.source.split("\n"), [], text.find("```") + 1
        for row in rows:
            end = text.index(row.strip(), end) + len(row.strip())
            starts.append(end - len(row.rstrip()))

        def offset(number: int | None, column: int | None) -> int:
            assert number is not None
            # Python counts columns in bytes.
            return starts[number - 1] + len(rows[number - 1].encode()[:column].decode())

        spans = {}
        for line in self.walk():
            whole = line.statement
            last: ast.stmt | ast.expr = getattr(whole, "test", getattr(whole, "iter", whole))
            end = offset(last.end_lineno, last.end_col_offset)
            spans[line] = offset(whole.lineno, whole.col_offset), end
        return spans


def parse_program(text: str) -> Code:
    """Read a program, which may be indented or stand in a Markdown fence among other text.

    >>> code = parse_program("a = 2\\nb = a + 1\\nprint(b)")
    >>> code.inputs, [line.code for line in code.lines]
    ({'a': 2}, ['a + 1', 'b'])
    """
    fenced = _FENCED.findall(text := re.sub(r"\r\n?", "\n", text))
    if len(fenced) > 1:
        raise InterpError(f"There are {len(fenced)} blocks of code. Give one program.")
    source = textwrap.dedent(fenced[0] if fenced else text).strip()
    match parse_source(source).body:
        case [*statements, ast.Expr(ast.Call(ast.Name("print"), [printed], [])) as last]:
            check(printed)
            lines = [*_lines(statements, 0), Line(last, "print", None, (printed,))]
        case _:
            raise InterpError("A program must end by printing one value, as in print(x).")
    inputs: dict[str, Number] = {}
    while _sets_a_number(lines[0]) and lines[0].target not in inputs:
        line = lines.pop(0)
        inputs[str(line.target)] = evaluate(line.expressions[0], {})
    return Code(source, inputs, tuple(lines))


def _sets_a_number(line: Line) -> bool:
    match line.kind, line.expressions:
        case "assign", [ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant())]:
            return True
    return False


def _lines(statements: list[ast.stmt], depth: int) -> tuple[Line, ...]:
    if statements and depth > MAX_NESTING:
        raise InterpError(f"Line {statements[0].lineno} is nested more than {MAX_NESTING} deep.")
    lines = tuple(_line(one, depth) for one in statements if not isinstance(one, ast.Pass))
    for line in lines:
        for expression in line.expressions:
            check(expression)
    return lines


def _line(statement: ast.stmt, depth: int) -> Line:
    number = statement.lineno
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id="print" | "range" as name)])
            | ast.For(target=ast.Name(id="print" | "range" as name))
        ):
            raise InterpError(f"Line {number} uses {name} as a variable. Give it another name.")
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return Line(statement, "assign", name, (value,))
        case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
            old = ast.copy_location(ast.Name(name, ast.Load()), target)
            new = ast.copy_location(ast.BinOp(old, op, value), statement)
            return Line(statement, "assign", name, (new,))
        case ast.If(test=test, body=body, orelse=otherwise):
            branches = _lines(body, depth + 1), _lines(otherwise, depth + 1)
            return Line(statement, "if", None, (test,), *branches)
        case ast.While(test=test, body=body, orelse=[]):
            return Line(statement, "while", None, (test,), _lines(body, depth + 1))
        case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds, []), body, []) if (
            1 <= len(bounds) <= 3
        ):
            return Line(statement, "for", name, tuple(bounds), _lines(body, depth + 1))
    raise InterpError(
        f"Line {number} is not supported. A program may have assignments to one variable, if, "
        "elif, else, while, for over a range, and one print as its last line."
    )
