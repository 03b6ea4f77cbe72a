"""A true trace, written in a random style of a chat model, is read back step for step."""

import random
import re
from dataclasses import replace

import pytest

from interp.families.boxes.family import Boxes
from interp.families.program.family import Program
from interp.families.published.gsm8k import GSM8K
from interp.families.published.multistep import Multistep
from interp.families.published.tracking import Tracking
from interp.families.scoring.rows import problem_row

HEADS = ["", "- ", "* ", "{n}. ", "({n}) ", "Step {n}: ", "**Step {n}:** ", "### Step {n}\n"]
DRESS = ["{}", "{}", "**{}**", "`{}`", "\\( {} \\)", "${}$"]
OPENINGS = ["", "We can solve this in 3 steps.\n\n", "Okay, let's see. I need to be careful.\n"]
REMARKS = [
    "{who} has the {new}",
    "{who} now holds **{new}**",
    "**{who}:** {new}",
    "{who} = {new}",
    "{who}: {old} → {new}",
    "{who} (which had the {old}) now contains the {new}",
    "{who} had the {old} and now has the {new}",
    "the {new} is now with {who}",
    "{who} gets a `{new}`",
    "{who} ({new})",
]
ASSIGNMENTS = [
    "{name} = {code} = {filled} = {value}",
    "{name} = {filled} = {value}",
    "`{name} = {code}`\n   - {name} = {filled} = **{value}**",
    "`{name} = {code}`\n   - {filled} = {value}\n   - So `{name}` is now {value}.",
    "{name} = {code}  # {name} = {filled} = {value}",
    "`{name} = {code}` → {value} ✓",
    "\\( {name} = {filled} = {value} \\)",
    "Then {name} = {code}, which is {filled}, so {name} becomes {value}.",
    "| `{name} = {code}` | {filled} = {value} |",
]
CONDITIONS = [
    ("if {code}: {filled} is True", "if {code}: {filled} is not true, so we skip it"),
    ("Since {filled}, we enter the block.", "Since {filled} does not hold, we go to the else."),
    ("Check `if {code}`:\n   - {filled} → **True**", "Check `if {code}`:\n   - {filled} → False"),
    ("Is {filled}? Yes.", "Is {filled}? No."),
    ("The condition `{code}` is met.", "The condition `{code}` fails."),
    ("`if {code}:` is true because {filled}.", "`if {code}:` is false, so we take the else."),
]
ROUNDS = ["Iteration {n} (i = {value}):", "**Iteration {n}: i = {value}**", "When `i` is {value}:"]
PRINTS = ["print({code}): {filled} = {value}", "`print({code})` prints {value}", "Output: {value}"]


def story_trace(problem, rng):
    story = problem.family.story(problem.question)
    held, remark, head = dict(story.start), rng.choice(REMARKS), rng.choice(HEADS)
    layout, short = rng.choice(["changes", "everyone", "table"]), rng.random() < 0.3
    spell = lambda holder: holder.removeprefix("box ") if short else holder.title()  # noqa: E731
    joint, repeats = rng.choice([", ", "\n   - ", ", and "]), rng.random() < 0.7
    lines = [f"At first: {', '.join(f'{spell(who)}: {thing}' for who, thing in held.items())}"]
    if layout == "table":
        lines = [f"| Step | {' | '.join(map(spell, held))} |", "|---" * (len(held) + 1) + "|"]
    for event in range(1, story.changes[-1].event + 1):
        changes, before = [c for c in story.changes if c.event == event], dict(held)
        held |= {c.source: "nothing" for c in changes if c.source}
        held |= {c.holder: c.thing for c in changes}
        instruction = problem.question[slice(*changes[0].span)] if repeats else "Next"
        if layout == "table":
            cells = " | ".join(held.values()).replace("nothing", "-" if short else "empty")
            lines.append(f"| {event}. {instruction} | {cells} |")
            continue
        named = held if layout == "everyone" else [change.holder for change in changes]
        said = (remark.format(who=spell(who), old=before[who], new=held[who]) for who in named)
        said = joint.join(said).replace("the nothing", "nothing")
        lines.append(f"{head.format(n=event)}{instruction}. {said}.")
    return lines


def program_trace(problem, rng):
    assignment, condition, head = rng.choice(ASSIGNMENTS), rng.choice(CONDITIONS), rng.choice(HEADS)
    loop, values, lines = rng.choice(ROUNDS), dict(problem.inputs), []
    lists_values = rng.random() < 0.3
    for n, step in enumerate(problem.steps, 1):
        name, number = re.split("[@#]", step.name)[:2]
        code = re.sub(
            r"^\s*(\w = |if |print\()|[:)]$", "", problem.question.split("\n")[int(number) - 1]
        )
        filled = re.sub(r"[a-h]", lambda variable: str(values.get(variable[0])), code)
        forms = {"if": condition[step.value == "False"], "i": loop, "print": rng.choice(PRINTS)}
        form = head + forms.get(name, assignment)
        lines.append(form.format(n=n, name=name, code=code, filled=filled, value=step.value))
        if name not in ("if", "print"):
            values[name] = step.value
            state = ", ".join(f"{variable} = {value}" for variable, value in values.items())
            lines += [f"Now {state}."] * lists_values
    return lines


def calculation_trace(problem, rng):
    head, dress = rng.choice(HEADS), rng.choice(DRESS)
    times, equals = rng.choice(["*", "×", "\\times", "x", "·"]), rng.choice(["=", "equals", "→"])
    lines = problem.solution().replace("*", times).replace("=", equals).split("\n")[:-1]
    if rng.random() < 0.5:
        lines = [re.sub(r"(?<= )(-\d+)(?= )", r"(\1)", line) for line in lines]
    checks = [f"Let me check: {line}. Yes." for line in lines] * (rng.random() < 0.3)
    return [head.format(n=n) + dress.format(line) for n, line in enumerate(lines, 1)] + checks


def chain_trace(problem, rng):
    """The whole expression again after each operation."""
    spans, terms = problem.instruction_spans(problem.question), [problem.question[:-2]]
    letters = list(terms[0])
    for number, (start, end) in spans.items():
        letters[start:end] = [str(problem.steps[number - 1].value)] + [""] * (end - start - 1)
        terms.append("".join(letters))
    return [rng.choice([" = ", "\n= "]).join(terms)]


def word_problem(rng):
    a, b, c, d = rng.randint(4, 9), rng.randint(11, 19), rng.randint(20, 29), rng.randint(200, 300)
    marks = f"<<{a}*{b}={a * b}>> <<{a * b}+{c}={a * b + c}>> <<{a * b + c}*{d}={(a * b + c) * d}>>"
    question = f"{a} bags of {b} and {c} more sell for ${d} each. Income?"
    return GSM8K().from_row({"question": question, "answer": f"{marks}\n#### {(a * b + c) * d}"})


@pytest.mark.parametrize(
    ("draw", "write"),
    [
        (lambda rng: Boxes().sample(rng, 6), story_trace),
        (lambda rng: Tracking(people=4).sample(rng, 6), story_trace),
        (lambda rng: Program(control=0.7).sample(rng, 8), program_trace),
        (lambda rng: Multistep().sample(rng, 5), calculation_trace),
        (lambda rng: Multistep().sample(rng, 5), chain_trace),
        (word_problem, calculation_trace),
    ],
    ids=["boxes", "tracking", "program", "multistep", "multistep in a chain", "gsm8k"],
)
def test_a_true_trace_is_read_back_in_any_style(draw, write, rounds=6):
    rng = random.Random(0)
    for problem in [draw(rng) for _ in range(rounds)] * 8:
        lines = [*write(problem, rng), f"<answer>{problem.answer}</answer>"]
        text = rng.choice(OPENINGS) + rng.choice(["\n", "\n\n"]).join(lines)
        reading = replace(problem, response=text).read(text)
        values = {step.number: step.value for step in reading.steps}
        assert values == problem.execute().values, f"{problem.question}\n{text}"
        row = problem_row(problem, reading)
        assert (row["execution"], row["first_error"]) == ("exact", None)
