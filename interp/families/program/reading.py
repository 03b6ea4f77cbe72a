"""Which executed line each of a response's claims is about. True values play no part in it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from interp.families.program.claims import Claim, find_claims, squeezed
from interp.families.program.code import Code, Line
from interp.families.program.executor import Executed
from interp.families.steps import as_value
from interp.families.written import share_of_line
from interp.reading.response import WrittenStep

_KINDS = {"assign": "assign", "for": "assign", "if": "test", "while": "test", "print": "print"}


def read_lines(code: Code, steps: Sequence[Executed], text: str) -> Iterator[WrittenStep]:
    """The steps that `text` gives a value. A line that should not have run is an extra step."""
    # A model may copy the program out before it traces it.
    text = text.replace(code.source, "\n" * len(code.source))
    lines = [line for top in code.lines for line in top.walk()]
    variables = {*code.inputs, *filter(None, (line.target for line in lines))}
    spelled = {name.lower(): name for name in variables} | {name: name for name in variables}
    said = {name: as_value(value) for name, value in code.inputs.items()}
    waiting = dict(enumerate(steps, 1))
    last, extra, floor = 0, len(steps), 0

    def variable(written: str) -> str:
        return spelled.get(written) or spelled.get(written.lower(), written)

    for claim in find_claims(text, variables):
        claim = claim._replace(target=claim.target and variable(claim.target))
        start, end = share_of_line(text, floor, claim.start, claim.end)
        floor = end
        if claim.bare and _repeats(claim, said.get(claim.target or "print"), waiting.get(last + 1)):
            continue
        assert claim.value.value is not None
        said[claim.target or claim.kind] = claim.value.value
        if number := _step_for(claim, lines, waiting, last):
            del waiting[number]
            last = number
        else:
            number = extra = extra + 1
        held = {step.line.target: step.name for step in steps[: min(number - 1, last)]}
        names = [variable(operand.name or "") for operand in claim.operands]
        operands = tuple(
            replace(operand, name=held.get(name, name))
            for operand, name in zip(claim.operands, names, strict=True)
        )
        value = claim.value
        yield WrittenStep(number, start, end, value.value, value.start, value.end, operands)


def _repeats(claim: Claim, said: object, due: Executed | None) -> bool:
    """Whether the claim only restates a value, as in a list of the variables after each line."""
    # A loop's header and `x = 0` have no working to show.
    plain = due and due.line.target == claim.target and (due.line.kind == "for" or not due.sources)
    return claim.value.value == said and not plain


def _step_for(claim: Claim, lines: list[Line], waiting: dict[int, Executed], last: int) -> int:
    """The next run of the line that the claim quotes or, failing that, of any line like it."""
    alike = [one for one in lines if (_KINDS[one.kind], one.target) == (claim.kind, claim.target)]
    quoted = [one for one in alike if one.kind != "for" and squeezed(one.code) == claim.code]
    numbers = [number for number, step in waiting.items() if step.line in (quoted or alike)]
    later = [number for number in numbers if number > last]
    # Going back to a step that was passed over takes more than the same variable.
    passed = [number for number in numbers if quoted or waiting[number].line.kind == "for"]
    return next(iter(later or passed), 0)
