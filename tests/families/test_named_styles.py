"""A true trace, written in random ordinary styles, reads back as it was meant."""

import random

import pytest

from interp import Problem, Step
from interp.families.registry import load_family
from interp.families.scoring.rows import problem_row, step_rows
from tests.reading.problems import PROCEDURE, check_spans

LEADS = [
    "",
    "  ",
    "- ",
    "* ",
    "• ",
    "> ",
    "{n}. ",
    "{n}) ",
    "Step {n}: ",
    "**Step {n}:** ",
    "Then ",
]
NAMES = ["{}", "**{}**", "`{}`", "*{}*", "${}$", "\\text{{{}}}", "__{}__"]
LINKS = [" = ", "=", "\u00a0=\u00a0", "\u202f=\u202f", " ≈ ", " \\approx ", " &= ", "\n  = "]
WORDED_LINKS = [": ", " is ", " is now ", " → ", " equals ", " is assigned the value ", " becomes "]
VALUES = ["{}", "**{}**", "`{}`", "\\mathbf{{{}}}", "\\boxed{{{}}}", "\\({}\\)", '"{}"']
QUANTITIES = ["${}", "\\${}", "€{}", "{} kg", "{} km/h", "{}\\text{{ m}}", "{} °C", "{} dollars"]
ENDINGS = ["", ".", " ✓", " ✅", " (as before)", " — a plain step", ", as expected.", ";", "  \r"]
ROWS = ["| {name} | {value} |", "| {n} | {name} | {value} |", '{{"{name}": {value}}}']
SIGNS = {
    "*": ["*", "×", "\\times", "·", "x"],
    "/": ["/", "÷", "\\div"],
    "-": ["-", "−"],
    "+": ["+"],
}


def bill(rng):
    hours, rate = rng.randint(2, 40), rng.randint(30, 900)
    steps = [Step("hours", hours), Step("hourly_rate", rate)]
    steps.append(Step("total pay", hours * rate, ["hours", "hourly_rate"]))
    return Problem("What is the pay?", steps, data="*")


SOURCES = {
    "arithmetic": lambda rng: load_family("arithmetic", {"operators": "+-*"}).draw(rng, 4),
    "variables": lambda rng: load_family("variables").draw(rng, 5),
    "words": lambda rng: load_family("variables", {"values": "words"}).draw(rng, 5),
    "data": bill,
}


def styled(problem, rng):
    lead, name_style, ending = map(rng.choice, (LEADS, NAMES, ENDINGS))
    row = rng.choice(ROWS) if rng.random() < 0.15 else None
    dress, grouped = rng.choice([*VALUES, *QUANTITIES]), rng.choice(["", ",", "{,}"])

    def spelled(value, style):
        if isinstance(value, str):
            return (style if style in VALUES else "{}").format(value)
        return style.format(f"{value:,}".replace(",", grouped))

    for n, step in enumerate(problem.steps, 1):
        if row:
            yield row.format(n=n, name=step.name, value=step.value)
            continue
        symbol = getattr(step, "symbol", problem.data)
        sign = f" {rng.choice(SIGNS[symbol])} " if symbol else ""
        unit = dress if dress in QUANTITIES else "{}"
        working = [sign.join(name_style.format(name) for name in step.reads)]
        working += [sign.join(spelled(problem.values[name], unit) for name in step.reads)] * bool(
            sign
        )
        shown = [term for term in working if term and rng.random() < 0.6]
        link = rng.choice(LINKS if shown else [*LINKS, *WORDED_LINKS])
        terms = [name_style.format(step.name), *shown, spelled(step.value, dress)]
        yield lead.format(n=n) + link.join(terms) + ending


@pytest.mark.parametrize("source", SOURCES)
def test_a_true_trace_reads_back_in_any_style(source):
    rng = random.Random(source)
    problems = [SOURCES[source](rng) for _ in range(5)]
    for problem in problems * 20:
        text = "\n".join([*styled(problem, rng), f"<answer>{problem.answer}</answer>"])
        reading = problem.read(text)
        check_spans(reading)
        assert [step.value for step in reading.steps] == [s.value for s in problem.steps], text
        row = problem_row(problem, reading)
        assert (row["execution"], row["first_error"], row["correct"]) == ("exact", None, True), text


@pytest.mark.parametrize(
    ("middle", "kind", "execution"),
    [
        ("S4 = thirty", "unread", "exact"),
        ("S4 = \\sqrt{900}", "unread", "exact"),
        ("S4 = S3 * S2 = 10 * 3", "unread", "exact"),
        ("S4 = S3 * S2", "skipped", "under"),
        ("", "skipped", "under"),
    ],
)
def test_a_step_that_is_attempted_is_unread_and_not_skipped(middle, kind, execution):
    reading = PROCEDURE.read(f"S3 = 10\n{middle}\nS5 = -27\n<answer>-27</answer>")
    assert [row["error_kind"] for row in step_rows(PROCEDURE, reading)] == [None, kind, None]
    row = problem_row(PROCEDURE, reading)
    assert (row["execution"], row["first_error"]) == (execution, None if kind == "unread" else kind)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("The tax is 8%.\nprice = 1250\ntax = 100", 100),
        ("The tax is 8%.", 8),
        ("tax = 8% of price = 100", 100),
        ("tax = 8\\% \\times 1{,}250 = 100", 100),
        ("tax = 10000 cents = 100 dollars", 100),
        ("tax = \\frac{price \\times 8}{100} = \\frac{10000}{100} = 100", 100),
        ("tax = \\frac{201}{2}", 100.5),
        ("To find the tax, 0.08 × 1250 = 100.", 100),
        ("**Tax**\n\\[ 1250 \\times 0.08 = 100 \\]\n<answer>100</answer>", 100),
        ("The tax comes to about $100.", 100),
        ("The tax on the price is $100.", 100),
        ("Tax amount: $100", 100),
        ("tax (8% of the price) = 100", 100),
        ("tax (in dollars): 100", 100),
        ("tax = USD 100", 100),
        ("tax = 100kg", 100),
    ],
)
def test_awkward_statements(text, value):
    problem = Problem("?", [Step("price", 1250), Step("tax", 100, ["price"])])
    assert {step.number: step.value for step in problem.read(text).steps}.get(2) == value
