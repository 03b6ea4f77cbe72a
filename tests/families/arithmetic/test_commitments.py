import json
import math
from pathlib import Path

import pytest

from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, build_procedure, parse_procedure
from interp.families.scoring.rows import committed_values, problem_row
from tests.reading.problems import LINES, PROCEDURE, VALUES, WORK, check_spans, step_texts

LABELLED = [
    json.loads(line)
    for line in Path(__file__).with_name("trace_forms.jsonl").read_text("utf-8").splitlines()
]

# Ways to write a step. t is its number, v its variable, l and r its operands, a and b their values.
FORMS = [
    "s{v} = s{l} {op} s{r} = {c}",
    "S{sub} = {a} {op} {b} = {c}",
    "S<sub>{v}</sub> = {c}",
    "S[{v}] = {c}",
    "S\\_{v} = {c}",
    "S{v} := {a} {op} {b} = {c}",
    "S{v} <- {c}",
    "S{v} ← {a} {op} {b} → {c}",
    "S{v} => {c}",
    "S{v} == {c}",
    "S{v} ~ {c}",
    "S{v} = *{c}*",
    "S{v} = __{c}__",
    "S{v} = ({c})",
    "`S{v}` = `{c}`",
    "**S{v}**: {c}",
    "* **S{v} = {c}**",
    "S{v} becomes {c}.",
    "S{v} equals {c}.",
    "S{v} is now {c}.",
    "S{v} now holds {c}.",
    "S{v} is equal to {c}.",
    "S{v} comes out to {c}.",
    "S{v} turns out to be {c}.",
    "S{v} takes the value {c}.",
    "The value of S{v} is {c}.",
    "Set S{v} to {c}.",
    "We get {c} for S{v}.",
    "Store {c} in S{v}.",
    "{a} {op} {b} = {c} → S{v}",
    "{a} {op} {b} = {c} (S{v})",
    "{a} {op} {b} = {c}, so S{v} = {c}.",
    "S{v} is S{l} {word} S{r}, which is {a} {word} {b}, which is {c}.",
    "S{v} is the result of {a} and {b}, which is {c}.",
    "S{v}, which is S{l} {op} S{r}, is {c}.",
    "S{v} (S{l} {op} S{r}) = {c}",
    "S{v} (step {t}) = {c}",
    "For S{v}, {a} {op} {b} gives {c}.",
    "S{v} = S{l} {op} S{r} = ({a}) {op} ({b}) = {c}",
    "S{v} = S{l} ({a}) {op} S{r} ({b}) = {c}",
    "S{v} = {a} (S{l}) {op} {b} (S{r}) = {c}",
    "S{v} = {a} (from before) {op} {b} = {c}",
    "S{v} = {c} ({a} {op} {b})",
    "S{v} = {c} (since {a} {op} {b} = {c})",
    "S{v} = {c} - as it should be",
    "S{v} = S{l} {op} S{r}  # {c}",
    "S{v} = S{l} {op} S{r};  // {a} {op} {b} = {c}",
    "S{v} = S{l} {op} S{r}: S{l} = {a}, S{r} = {b}, so {a} {op} {b} = {c}",
    "S{v} = S{l} {op} S{r}, where S{l} = {a} and S{r} = {b}, so we get {c}.",
    "S{v} = S{l} {op} S{r}\n   = {a} {op} {b}\n   = {c}",
    "S{v} =\n{c}",
    "S{v} = S9 {op} S8 = {c}",
    "Step {t}: {a} {op} {b} = {c}",
    "Step {t}: {c}",
    "Step {t} gives S{v} a value of {c}.",
    "S{v} = {a} {op} {b}, so {c}.",
    "S{v} — {c}",
    "S{v} ends up being {c}",
    "S{v} should equal {c}",
    "S{v} would then be {c}",
    "S{v} is assigned {c}",
    "[S{v}] {c}",
    "<b>S{v}</b> = <b>{c}</b>",
    "S{v} = {a} {op} {b}\n\nLet me compute: that comes to {c}.",
    "Step {t}: S{v} = S{l} {op} S{r}\nSo we have {c}.",
    "S{v} = {c}, which will be used for S9.",
    "Step {t} of 3: {a} {op} {b} = {c}",
    "S{v} = S{l}[{a}] {op} S{r}[{b}] = {c}",
    "S{v} = (S{l}={a}) {op} (S{r}={b}) = {c}",
    "Step {t}: Add S{l} ({a}) and S{r} ({b}) to get {c}.",
    ">>> S{v} = S{l} {op} S{r}\n>>> S{v}\n{c}",
    "Step {t} - S{v} = {c}",
    "Step {t}) S{v} = {c} ✓",
    "STEP {t}. S{v}={a}{op}{b}={c}",
    "Step {t}: Combining S{l} and S{r} gives {c}.",
    "Step {t}: The result of S{l} and S{r} is {c}.",
    "Step {t}: S{v} = S{l} {op} S{r}\nResult: {c}",
    "Step {t}: S{v} = S{l} {op} S{r}\nThe result is {c}.",
    "Step {t}: S{v} = S{l} {op} S{r}\n→ {c}",
    "Step {t}: S{v} = S{l} {op} S{r}\n- Calculation: {a} {op} {b}\n- Value: {c}",
    "Step {t}: S{v} = S{l} {op} S{r}\n{c}",
    "Step {t}: S{v} = S{l} {op} S{r}. That's {c}.",
    "### Step {t}\nCompute S{v}:\n{a} {op} {b} = {c}",
    "**Step {t}:**\n\\[\nS_{v} = {a} {op} {b} = {c}\n\\]",
    "\\[\nS_{{{v}}} = {c}\n\\]",
    "$$\\text{{S{v}}} = \\mathbf{{{c}}}$$",
    "\\(\\mathrm{{S}}_{{{v}}} \\approx {c}\\)",
    "S_{v} &= {a} {op} {b} = {c} \\\\",
    "S_{v} &= S_{l} {op} S_{r} \\\\\n&= {c} \\\\",
    "{t}. {a} {op} {b} = {c}",
    "{t}) S{v} = S{l} {op} S{r}. {a} {op} {b} = {c}",
    "{t}. **Next operation**\n   - S{v} = {c}",
    "| {t} | S{v} | {a} | {b} | {c} |",
    "| {t} | {a} {op} {b} | {c} |",
    "| Step {t} | S{v} = S{l} {op} S{r} | {a} {op} {b} | {c} |",
    "{t} | S{v} | {c}",
    "S{v}\t{c}",
    '{{"step": {t}, "variable": "S{v}", "value": {c}}}',
    '{{"step": {t}, "operation": "{a} {op} {b}", "result": {c}}}',
]


def write(form):
    values = PROCEDURE.data.values
    words = {"+": "plus", "*": "times", "-": "minus"}
    return [
        form.format(
            t=step.step,
            v=step.variable,
            sub="₀₁₂₃₄₅"[step.variable],
            l=step.left,
            r=step.right,
            op=step.symbol,
            word=words[step.symbol],
            a=values[step.left],
            b=values[step.right],
            c=values[step.variable],
        )
        for step in PROCEDURE.data.procedure.instructions
    ]


def values_of(response, problem=PROCEDURE, **options):
    trace = problem.read(response, **options)
    check_spans(trace)
    return committed_values(problem, trace)


@pytest.mark.parametrize("row", LABELLED, ids=lambda row: row["form"])
def test_labelled_forms(row):
    problem = procedure_problem("p", Call(parse_procedure(row["algorithm"]), row["x"], row["y"]))
    trace = problem.read(row["response"])
    check_spans(trace)
    columns = problem_row(problem, trace)
    assert row["expect"] == {
        "first_answer": trace.answer and trace.answer.value,
        "steps_executed": columns["steps_executed"],
        "values": committed_values(problem, trace),
        "execution": columns["execution"],
    }


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_values_and_whole_steps(form):
    for newline, ending in ("\n", "\n<answer>-27</answer>"), ("\r\n\r\n", ""):
        steps = [step.replace("\n", newline) for step in write(form)]
        trace = PROCEDURE.read("Here goes." + newline + newline.join(steps) + ending)
        assert committed_values(PROCEDURE, trace) == VALUES
        assert step_texts(trace) == steps
        assert [trace.text[s.value_start : s.value_end] for s in trace.steps] == ["10", "30", "-27"]


@pytest.mark.parametrize(
    ("response", "steps"),
    [
        ("S3 = 10, S4 = 30, and S5 = -27.", ["S3 = 10", "S4 = 30", "S5 = -27."]),
        ("S3=10; S4=30; S5=-27", ["S3=10", "S4=30", "S5=-27"]),
        ("S3 = 10 → S4 = 30 → S5 = -27", ["S3 = 10", "S4 = 30", "S5 = -27"]),
        ("S3 = 10 S4 = 30 S5 = -27", ["S3 = 10", "S4 = 30", "S5 = -27"]),
        ("$S_3=10$, $S_4=30$, $S_5=-27$", ["$S_3=10$", "$S_4=30$", "$S_5=-27$"]),
        ('{"S3": 10, "S4": 30, "S5": -27}', ['{"S3": 10', '"S4": 30', '"S5": -27}']),
        (" ".join(LINES) + " <answer>-27</answer>", LINES),
        (f"```python\n{WORK}\n```", LINES),
        (f"<think>{WORK}</think><answer>-27</answer>", LINES),
        (f"<answer>\n{WORK}\n</answer>", LINES),
        (f"{PROCEDURE.question}\n\n{WORK}", LINES),
        (f"{WORK}<|im_end|>", LINES),
        (f"{WORK}\nStep 4: Return S5 = -27\nStep 5: The result is -27", LINES),
        (
            "S3 = S1 + S2\nS4 = S3 * S2\nS5 = S2 - S4\nS3 = 10\nS4 = 30\nS5 = -27",
            ["S3 = 10", "S4 = 30", "S5 = -27"],
        ),
        (
            "S3 = S1 + S2, S4 = S3 * S2, so S3 = 10, S4 = 30, S5 = -27",
            ["S3 = 10", "S4 = 30", "S5 = -27"],
        ),
        (
            "\\begin{align*}\nS_3 &= 10 \\\\ S_4 &= 30 \\\\\nS_5 &= -27\n\\end{align*}",
            ["S_3 &= 10 \\\\", "S_4 &= 30 \\\\", "S_5 &= -27"],
        ),
        (
            "S3 = \\boxed{10}\nS4 = \\boxed{30}\nS5 = 3 - 30 = \\boxed{-27}",
            ["S3 = \\boxed{10}", "S4 = \\boxed{30}", "S5 = 3 - 30 ="],
        ),
        (
            "| S1 | S2 | S3 | S4 | S5 |\n|--|--|--|--|--|\n| 7 | 3 | 10 | 30 | -27 |",
            ["| 7 | 3 | 10", "30", "-27 |"],
        ),
        (
            "| Step | S3 | S4 | S5 |\n|-|-|-|-|\n| 1 | 10 | - | - |\n| 2 | 10 | 30 | |\n"
            "| 3 | 10 | 30 | -27 |",
            ["| 1 | 10 | - | - |", "| 2 | 10 | 30 | |", "| 3 | 10 | 30 | -27 |"],
        ),
    ],
)
def test_spans_are_natural_units(response, steps):
    assert values_of(response) == VALUES
    assert step_texts(PROCEDURE.read(response)) == steps


@pytest.mark.parametrize(
    "ending",
    [
        "S4 = S3 * S2",
        "S4 = 10 * 3",
        "S4 = 10 × 3.",
        "S4 = 10 x 3",
        "S4 = 10(3)",
        "S4 = 10 *",
        "S4 = 10 * S2",
        "S4 = 3 * y",
        "S4 = 3S3",
        "S4 = 60/2",
        "S4 = 7.5/2.5",
        "S4 = \\frac{60}{2}",
        "S4 = 2^5",
        "S4 = ?",
        "S4 is 10 times 3.",
        "S4 is 20 more than S3.",
        "S4 is not 31.",
        "S4 is undefined.",
        "S4 > 20",
        "If S4 = 0, the division fails.",
        "S4 = S3 * S2, where S3 = 10 and S2 = 3",
        "S4 = S3 * S2\nx = 7, y = 3",
        "S4 = S3 * S2\n<answer>30</answer>",
        "S4 = S3 * S2\nFinal Step: Return S5\n30",
        "S4 = S3 * S2\nThere are 2 steps left, and the length is 3.",
        "S4 = 10 * 3\nFirst 10 * 2 = 20",
        "Step 2: the 1990s = 10 years",
    ],
)
def test_formulas_and_unfinished_work_commit_nothing(ending):
    assert values_of(f"S3 = 10\n{ending}") == {"S3": 10}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("S4 = 31\nWait, S4 = 30", 31),
        ("S4 = 61/2\nS4 = 30.4", 30.4),
        ("S4 = 61/2 ≈ 30.4", 30.4),
        ("S4 = 122/4 = 61/2", 30.5),
        ("S4 = 30 1/2", 30.5),
        ("S4 = -\\frac{61}{2}", -30.5),
        ("S4 = 30.333...", 30.333),
        ("S4 = 30.\\overline{3}", 91 / 3),
        ("S4 = negative 4", -4),
        ("S4 = S3 = 10", 10),
        ("S4 = 10 x 3 = 30", 30),
        ("S4 = 1 000 000", 1_000_000),
        ("S4 = 10 * 3\n10 * 2 = 20\n20 + 11 = 31\nStep 3: S5 = S2 - S4", 31),
        ("S4 = S3 * S2. 10 * 3 = 31. Check: 31 / 3 = 10.3", 31),
        ("S4 = S3 * S2\nResult: 31", 31),
        ("S4 = Infinity", math.inf),
        ("S4 = -\\infty", -math.inf),
    ],
)
def test_which_value_is_committed(written, value):
    assert values_of(f"S3 = 10\n{written}") == {"S3": 10, "S4": value}


@pytest.mark.parametrize("written", ["= NaN", "= 7 / 0 = nan", "is undefined", "= 7/0 → undefined"])
def test_division_by_zero(written):
    problem = procedure_problem("p", Call(build_procedure([(1, "+", 2), (3, "/", 2)]), 7, 0))
    assert math.isnan(values_of(f"S3 = 7\nS4 {written}", problem)["S4"])


def test_a_number_that_runs_into_the_cut_is_not_committed():
    assert values_of("S3 = 10\nS4 = 10") == {"S3": 10, "S4": 10}
    assert values_of("S3 = 10\nS4 = 10", cut_off=True) == {"S3": 10}
    assert values_of("S3 = 10\nS4 = 10\n", cut_off=True) == {"S3": 10, "S4": 10}


def test_a_problem_that_a_base_model_makes_up_is_not_read():
    def read(first_lines, inputs):
        text = "\n".join([*first_lines, "Final Step: Return S5", "", inputs, WORK, "<answer>-27"])
        trace = PROCEDURE.read(f"{text}</answer>\nStep 1: S3 =", cut_off=True)
        row = problem_row(PROCEDURE, trace)
        return row["steps_executed"], row["under_cause"], row["answered"]

    assert read(LINES[:2], "x = 8, y = 3") == (2, "stopped_early", False)
    assert read(LINES[:2], "x = 7, y = 3") == (3, None, True)
    assert read([], "x = 8, y = 3") == (3, None, True)


@pytest.mark.parametrize(
    ("working", "marked"),
    [
        ("S3 is 10, and S2 is 3. So 10 * 3 is 30.", "S3 is [10], and S2 is [3]. So 10 * 3 is 30."),
        ("S3 is 10 and S2 is 3. Multiply.", "S3 is [10] and S2 is [3]. Multiply."),
        ("S3 is 11. So 10 * 3 is 30.", "S3 is 11. So [10] * [3] is 30."),
        ("10 * 3 is 30, as S3 is 10.", "[10] * [3] is 30, as S3 is 10."),
    ],
)
def test_an_operand_of_a_thought_is_where_it_is_first_looked_up(working, marked):
    text = f"<think>\n{LINES[0]}\nStep 2: S4 = S3 * S2. {working} So S4 is 30.\n{LINES[2]}"
    operands = PROCEDURE.read(text).steps[1].operands
    assert [(one.name, one.value) for one in operands] == [("S3", 10), ("S2", 3)]
    for one in reversed(operands):
        text = f"{text[: one.start]}[{text[one.start : one.end]}]{text[one.end :]}"
    assert marked in text
