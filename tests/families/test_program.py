"""The family `program`: its executor against Python, its graph, its limits and its reader."""

import ast
import random

import pytest

from interp.errors import InterpError
from interp.families.program.family import Program

PROGRAM = Program()


def wild_program(rng):
    """Nested, and with every construct that is supported, unlike the programs that are sampled."""

    def number():
        return rng.choice([*"abc", *"abc", str(rng.randint(-3, 9)), "-a", "1.5"])

    def expression():
        return f"{number()} {rng.choice(['+', '-', '*', '//', '%', '/'])} ({number()} + 4)"

    def test():
        one = f"{number()} {rng.choice(['<', '>=', '==', '!='])} {number()}"
        return rng.choice([one, f"not {one}", f"{one} or b > 2", f"0 < a < 5 and {one}", "a % 2"])

    def block(depth):
        lines = []
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["=", "=", "+=", "flag"] + ["if", "for", "while"] * (depth < 2))
            name, counter = rng.choice("abc"), f"k{depth}"
            if kind in ("=", "+="):
                lines.append(f"{name} {kind} {expression()}")
            elif kind == "flag":
                lines.append(f"{name} = {rng.choice([test(), number()])}")
            elif kind == "if":
                for head in [f"if {test()}:", f"elif {test()}:", "else:"][: rng.randint(1, 3)]:
                    lines += [head, *block(depth + 1)]
            elif kind == "for":
                lines += [f"n = {rng.randint(0, 3)}", f"for {counter} in range(1, n + 1):"]
                lines += [*block(depth + 1), f"    c += {counter}"]
            else:
                lines += [f"{counter} = 0", f"while {counter} < 2:", f"    {counter} += 1"]
                lines += block(depth + 1)
        return ["    " * bool(depth) + line for line in lines]

    return "\n".join(["a = 3", "b = -2", "c = 7", "a += 1", *block(0), "print(a + b)"])


def python_values(source, inputs, overrides={}):  # noqa: B006
    """The value of each executed line after the inputs, as Python itself gives it."""
    values = []

    def note(value):
        values.append(overrides.get(len(values) + 1 - inputs, value))
        return values[-1]

    def noted(node, wrap="note(%s)"):
        return ast.parse(wrap % ast.unparse(node), mode="eval").body

    class Noting(ast.NodeTransformer):
        def visit(self, node):
            self.generic_visit(node)
            if isinstance(node, ast.AugAssign):
                return [node, *ast.parse(f"{node.target.id} = note({node.target.id})").body]
            if isinstance(node, ast.Assign):
                node.value = noted(node.value)
            elif isinstance(node, ast.If | ast.While):
                node.test = noted(node.test, "note(bool(%s))")
            elif isinstance(node, ast.For):
                node.iter = noted(node.iter, "map(note, %s)")
            return node

    exec(ast.unparse(Noting().visit(ast.parse(source))), {"note": note, "print": note})
    return [str(value) if isinstance(value, bool) else value for value in values[inputs:]]


@pytest.fixture(scope="module")
def problems():
    rng, found = random.Random(0), []
    while len(found) < 40:
        source = wild_program(rng)
        try:
            python_values(source, 3)
        except ZeroDivisionError:
            with pytest.raises(InterpError, match="divides by zero"):
                PROGRAM.parse(source)
        else:
            found.append(PROGRAM.parse(source))
    return found + [PROGRAM.sample(rng, steps) for steps in (1, 2, 3, 5, 8, 13, 21)]


def test_every_line_has_the_value_that_python_gives_it(problems):
    for problem in problems:
        expected = python_values(problem.question, len(problem.inputs))
        assert [step.value for step in problem.steps] == expected
        assert problem.answer == problem.execute().answer == expected[-1]


def test_an_override_agrees_with_python_and_changes_only_descendants(problems):
    rng, rerouted = random.Random(1), 0
    for problem in problems:
        true = problem.execute().values
        for number in rng.sample(list(true), min(4, len(true))):
            is_truth = isinstance(true[number], str)
            new = true[number] == "False" if is_truth else true[number] + 1
            values, answer = problem.execute({number: str(new) if is_truth else new})
            try:
                assert (
                    answer
                    == python_values(problem.question, len(problem.inputs), {number: new})[-1]
                )
            except ZeroDivisionError:
                assert answer is None
                continue
            changed = {n for n in true if values.get(n) != true[n]}
            assert number in changed <= {number, *problem.descendants(number)}
            rerouted += len(values) < len(true)
    assert rerouted > 5


def test_reading_what_it_writes_gives_values_and_operands(problems):
    for problem in problems:
        text = problem.solution()
        steps = problem.read(text).steps
        assert [(s.number, s.value) for s in steps] == list(problem.execute().values.items())
        assert [text[s.start : s.end] for s in steps] == text.split("\n")[:-1]
        for step in steps:
            assert {o.name for o in step.operands} <= set(problem.steps[step.number - 1].reads)


def test_a_condition_is_read_by_what_it_controls_and_by_what_it_spares():
    problem = PROGRAM.parse("a = 4\nb = 1\nif a > 5:\n    b = 0\nif a < 5:\n    c = 2\nprint(b)")
    assert [problem.operands(number) for number in (1, 2, 3, 4)] == [(), (), (2,), (1,)]
    assert problem.live == {1, 4}
    prompt = f"Trace it.\n{problem.question}"
    lines = [prompt[a:b] for a, b in problem.instruction_spans(prompt).values()]
    assert lines == ["if a > 5", "if a < 5", "c = 2", "print(b)"]


def test_samples_have_their_length_distinct_values_and_dead_steps():
    rng = random.Random(0)
    problems = [PROGRAM.sample(rng, 8) for _ in range(20)]
    assert {len(problem.steps) for problem in problems} == {8}
    assert 0.15 < 1 - sum(len(problem.live) for problem in problems) / 160 < 0.6
    for problem in problems:
        values = [v for name, v in problem.values.items() if not name.startswith(("if@", "i@"))]
        assert len(set(values)) == len(values) and all(10 <= value < 100 for value in values)
    assert all(word in "".join(p.question for p in problems) for word in ("if ", "for "))
    assert ":" not in Program(control=0).sample(rng, 20).question


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import os\nprint(1)", "Line 1 is not supported"),
        ("a = open('made', 'w')\nprint(a)", "Call"),
        ("a = 9 ** 9 ** 9\nprint(a)", "Pow"),
        ("a = 'x' * 3\nprint(a)", "Constant"),
        ("a = 1\nwhile a:\n    pass\nprint(a)", "more than 500 lines"),
        ("for i in range(1000000000000):\n    pass\nprint(i)", "more than 500 lines"),
        ("a = 9\nfor i in range(40):\n    a = a * a\nprint(a)", "more than 100 digits"),
        ("for i in range(1.5):\n    pass\nprint(i)", "bad range"),
        ("a = " + "+".join("1" * 200) + "\nprint(a)", "nested more than 50"),
        ("a = " + "(" * 900 + "1" + ")" * 900, "not valid Python"),
        ("a = 1\n" * 4000, "the limit is 20,000"),
        ("a = b + 1\nprint(a)", "reads b, which has no value"),
        ("a = 1\nb = a", "must end by printing"),
        ("", "must end by printing"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_cause_and_run_nothing(source, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InterpError, match=cause):
        PROGRAM.parse(source)
    assert not list(tmp_path.iterdir())


def test_an_override_that_loops_for_ever_has_no_answer():
    problem = PROGRAM.parse("a = 1\nb = a\nwhile a < 3:\n    a += b\nprint(a)")
    assert problem.execute({1: 0}).answer is None


def test_a_program_as_people_paste_it():
    plain = "a = 2\nif a > 1:\n    a += 3\nprint(a)"
    pasted = "What is printed?\n```python\n  a = 2  # é\n\n  if a > 1: a += 3\n  print(a)\n```"
    pasted = pasted.replace("\n", "\r\n")
    assert PROGRAM.parse(pasted).solution() == PROGRAM.parse(plain).solution()
    spans = PROGRAM.parse(pasted).instruction_spans(pasted).values()
    assert [pasted[start:end] for start, end in spans] == ["if a > 1", "a += 3", "print(a)"]


BRANCHING = (
    "a = 12\nb = 7\nc = a + b\nif c > 15:\n    a = c - 3\nelse:\n    a = c + 2\nb += a\nprint(b)"
)
RIGHT = [(1, 19), (2, "True"), (3, 16), (4, 23), (5, 23)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "1. `a = 12`\n2. `b = 7`\n3. **`c = a + b`**\n   - `c = 12 + 7 = 19`\n"
            "4. Check `if c > 15:`\n   - Since `19 > 15` is **true**, we go in.\n"
            "5. `a = c - 3` → **16**\n6. `b += a` gives 23\n7. `print(b)` prints 23",
            RIGHT,
        ),
        ("C = 19, 19 > 15 is TRUE, so A is now 16. B becomes 23. Output: 23", RIGHT),
        (f"```python\n{BRANCHING}\n```\nc = 19 (a = 12, b = 7, c = 19)", RIGHT[:1]),
        ("c = a + b  # c = 19\nif c > 15:  # True\n    a = c - 3  # 16", RIGHT[:3]),
        (r"\( c = a + b = 12 + 7 = 19 \)", RIGHT[:1]),
        ("## 1\nc = a + b\n  = 12 + 7\n  = 19\n\n## 2", RIGHT[:1]),
        ("c = a + b = 12 + 7\nif c > 15:", []),
        ("c = 9\nif c > 15: 9 > 15 is False\na = c + 2 = 11", [(1, 9), (2, "False"), (6, 11)]),
        ("c = 2 \\times 3 = 6\nif c > 15: 6 > 15 is not true", [(1, 6), (2, "False")]),
        ("c = 19\nif c > 15: True, so `a = 21` is skipped", RIGHT[:2]),
        ("c = 19. Since c = 19 is greater than 15, a = 16. c = 12 + 7 = 19 again.", RIGHT[:3]),
        ("c = 19. Since 19 <= 15, a = 21", [(1, 19), (2, "False"), (3, 21)]),
        ("c = 1,250", [(1, 1250)]),
        ("b = b + a = 7 + 12 = 19\nc = a + b = 12 + 19 = 31", [(4, 19), (1, 31)]),
    ],
)
def test_other_ways_to_write_a_trace(text, expected):
    steps = PROGRAM.parse(BRANCHING).read(text).steps
    assert [(step.number, step.value) for step in steps] == expected
    for step in steps:
        if not isinstance(step.value, str):
            assert text[step.value_start : step.value_end].replace(",", "") == str(step.value)


def test_a_round_whose_variable_is_not_given_is_unread():
    problem = PROGRAM.parse("a = 5\nfor i in range(2):\n    a += 2\nprint(a)")
    reading = problem.read("First iteration: a = 7\nIteration 2 (i = 1): a = 9\nOutput: 9")
    assert ([step.value for step in reading.steps], reading.unread) == ([7, 1, 9, 9], (1,))


def test_an_operand_is_tied_to_the_line_that_last_set_its_variable():
    text = "c = 19\na = 16\nb = b + a = 7 + 12 = 19"
    operands = PROGRAM.parse(BRANCHING).read(text).steps[-1].operands
    assert [(o.name, o.value, text[o.start : o.end]) for o in operands] == [
        ("b", 7, "7"),
        ("a@5", 12, "12"),
    ]
