"""Where evaluation tools and public data sets keep each of our columns: one entry per layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from interp.datasets.row import ABSENT, DataRow


@dataclass(frozen=True)
class Layout:
    """A file has this layout if one of its first rows has all the names in `marks`.

    `places` has, for a column of ours, the names to try, separated by spaces. Our own name is tried
    before them, unless it is among them.
    """

    name: str
    marks: str
    places: Mapping[str, str] = field(default_factory=dict)
    #: The question, with the row's cells in braces, where no one cell holds it.
    question: str | None = None
    #: An answer may be an option's place, counted from 0.
    indexed: bool = False
    #: The answers are Python literals, to be compared as text.
    literal: bool = False
    #: Every row is written once for each value of this column.
    repeated_by: str | None = None
    #: The column whose list holds the lines of one response, and not several responses.
    lines: str | None = None
    #: Why there is no response to read.
    no_response: str | None = None


#: The names that any file may use, where its layout has none for the column.
COMMON_PLACES = {
    "question": "problem input prompt messages conversations",
    "answer": """target ground_truth expected_answer correct_answer gold gold_answer true_answer
        reference_answer""",
    "options": "choices",
    "response": "output completion messages conversations",
    "messages": "conversations",
    "finish_reason": "stop_reason done_reason finishReason",
    "score": "is_correct eval_result exact_match original_correct score correct",
}

_HARNESS_PROMPT = "arguments.gen_args_0.arg_0 arguments.0.0"
_HARNESS = {
    "id": "doc_id",
    "question": f"doc.question doc.problem doc.input doc.query {_HARNESS_PROMPT}",
    "options": "doc.choices doc.options",
    "prompt": _HARNESS_PROMPT,
    "response": "resps.0",
    "score": "math_verify exact_match acc",
}
_BATCH = {
    "id": "custom_id id",
    "question": f"{COMMON_PLACES['question']} body.messages",
    "messages": "body.messages",
}

#: The first that fits is taken.
LAYOUTS = (
    Layout(
        "a run's problems",
        "problem_id source_id expected",
        {"id": "problem_id", "answer": "expected"},
    ),
    # A procedure's `prompt` is not a question.
    Layout("", "algorithm", {"question": ""}),
    Layout(
        "lm-evaluation-harness samples",
        "doc target resps.0.0.1",
        _HARNESS | {"options": "doc.choices doc.options arguments.*.arg_1 arguments.*.1"},
        indexed=True,
        no_response="the harness scored this task by the options' log-likelihoods, so the model "
        "wrote nothing. Use a generate_until task, or `interp run --data` to ask the questions.",
    ),
    Layout("lm-evaluation-harness samples", "doc target resps", _HARNESS, repeated_by="filter"),
    Layout("an Inspect log", "epoch input target output", {"score": "scores.*.value"}),
    Layout("an OpenAI batch", "custom_id response.body", _BATCH),
    Layout("an OpenAI batch", "custom_id body.messages", _BATCH),
    Layout("chat completions", "choices.0.message", {"response": "choices", "options": ""}),
    Layout("ZeroEval results", "session_id model_input output", {"prompt": "model_input"}),
    Layout(
        "Reasoning Gym results",
        "expected_answer completions.0.full_model_response",
        {"response": "completions.*.full_model_response", "score": "completions.*.score"},
    ),
    # Its `answer` is the model's own.
    Layout(
        "BIG-Bench Mistake",
        "input steps target mistake_index",
        {"answer": "target answer", "response": "steps"},
        lines="steps",
    ),
    Layout(
        "CRUXEval",
        "code input output",
        {"question": "", "answer": "output", "response": "completion"},
        question="{code}\n\nWhat does f({input}) return?",
        literal=True,
    ),
    Layout(
        "ARC",
        "question.stem answerKey",
        {
            "question": "question.stem question",
            "options": "question.choices",
            "answer": "answerKey",
        },
    ),
    Layout("ARC", "choices answerKey", {"answer": "answerKey"}),
    Layout("MMLU", "subject choices answer", indexed=True),
    Layout("MATH", "problem solution", {"answer": "solution"}),
)
PLAIN = Layout("", "")


def find_layout(rows: Sequence[DataRow]) -> Layout:
    for layout in LAYOUTS:
        if any(all(row.at(n) is not ABSENT for n in layout.marks.split()) for row in rows[:20]):
            return layout
    return PLAIN
