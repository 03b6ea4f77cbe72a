import json
import subprocess
import sys

import pytest

from interp.errors import InterpError
from interp.reading import traces
from interp.runs import score
from interp.runs.score import score_file, scored_tables
from tests.scripted import SCHEMAS

ALGORITHM = "Step 1: S3 = S1 + S2\nStep 2: S4 = S3 / S2\nFinal Step: Return S4"
RIGHT = "Step 1: S3 = 10\nStep 2: S4 = 5\n<answer>5</answer>"
PROCEDURE = {"algorithm": ALGORITHM, "x": 8, "y": 2, "response": RIGHT}
QUESTION = {"question": "2 + 5?", "answer": "#### 7", "response": "Add them. The answer is 7."}


def write(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read(path):
    lines = path.read_text().splitlines()
    return [json.loads(line, parse_constant=pytest.fail) for line in lines]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "new" / "scored.jsonl"


@pytest.fixture
def run(tmp_path, out):
    def run(rows, **options):
        summary = score_file(write(tmp_path / "in.jsonl", rows), out, **options)
        return read(out), summary

    return run


def test_rows_come_back_in_order_with_their_fields_and_measures(run):
    early = {**PROCEDURE, "response": "Step 1: S3 = 10\n<answer>10</answer>", "mine": [{"a": None}]}
    given = [PROCEDURE, QUESTION, early]
    rows, summary = run(given)
    assert all(row.items() >= own.items() for row, own in zip(rows, given, strict=True))
    assert [(row["first_answer"], row["correct"]) for row in rows] == [
        (5, True),
        (7, True),
        (10, False),
    ]
    assert [(row["steps_executed"], row["execution"], row["values"]) for row in rows[::2]] == [
        (2, "exact", {"S3": 10, "S4": 5}),
        (1, "under", {"S3": 10}),
    ]
    assert str(summary) == "2 of 3 responses are correct (66.7%); 0 have no answer."


def test_large_values_stay_exact_and_non_finite_ones_become_text(run):
    response = f"Step 1: S3 = {10**400}\nStep 2: S4 = nan\n<answer>nan</answer>"
    [row], _ = run([{**PROCEDURE, "x": 10**400, "y": 0, "response": response, "z": float("inf")}])
    assert row["values"] == {"S3": 10**400, "S4": "NaN"}
    assert row["z"] == "Infinity"


def test_an_unreadable_response_keeps_its_row_and_has_no_measures(run, monkeypatch):
    monkeypatch.setattr(traces, "MAX_CHARACTERS", 100)
    responses = [{"said": "5"}, [17, 4], "7 " * 100, "", RIGHT]
    rows, summary = run([{**PROCEDURE, "response": response} for response in responses])
    assert [row["correct"] for row in rows] == [None, None, None, False, True]
    assert [bool(row["error"]) for row in rows] == [True, True, True, False, False]
    assert rows[0].keys() == rows[-1].keys()
    assert (summary.rows, summary.correct, summary.answered, summary.errors) == (5, 1, 1, 3)
    assert str(summary).startswith("1 to 4 of 5 responses are correct (20.0% to 80.0%); 1 have no")


def test_an_empty_reply_is_a_wrong_one(run, out):
    rows, summary = run([QUESTION, *({**QUESTION, "response": empty} for empty in (None, "", []))])
    assert [row["correct"] for row in rows] == [True, False, False, False]
    assert str(summary) == "1 of 4 responses are correct (25.0%); 3 have no answer."
    assert scored_tables(out).read("problems").response.tolist()[1:] == [""] * 3


def test_finished_responses_show_that_a_cut_one_was_still_thinking(run):
    cut = {**QUESTION, "response": "Maybe \\boxed{7}? No, wait", "finish_reason": "length"}
    thought = {**QUESTION, "response": "Add.</think>The answer is 7."}
    assert [row["first_answer"] for row in run([thought, cut])[0]] == [7, None]
    assert [row["first_answer"] for row in run([QUESTION, cut])[0]] == [7, 7]


def test_an_id_reaches_the_terminal_without_its_escape_codes(run):
    _, summary = run([{**QUESTION, "id": "\x1b[2Ja", "score": 0}])
    assert str(summary).endswith(r"Their ids: '\x1b[2Ja'")


def test_a_response_that_ran_out_of_tokens_is_not_the_models_choice(run):
    [row], _ = run([{**PROCEDURE, "response": "Step 1: S3 = 10\nStep", "finish_reason": "length"}])
    assert row["under_cause"] == "cut_off"


def test_a_file_with_no_readable_response_is_an_error(run, out):
    with pytest.raises(InterpError, match="no response in the file can be read"):
        run([{**QUESTION, "response": {"said": "7"}}] * 2)
    assert not out.exists()


def test_a_sample_that_failed_in_inspect_keeps_its_row(run):
    failed = {"epoch": 1, "input": "?", "target": "7", "messages": [], "output": {"choices": []}}
    answered = failed | {"output": {"choices": [{"message": {"content": "The answer is 7."}}]}}
    rows, _ = run([{"samples": [failed, answered]}])
    assert [row["correct"] for row in rows] == [None, True]


def test_a_files_own_score_is_held_against_ours(run):
    scores = [1, "I", None, 0.5, True]
    rows, summary = run([{**QUESTION, "is_correct": score} for score in scores])
    assert [row["agrees"] for row in rows] == [True, False, None, False, True]
    assert "'is_correct' agrees on 2 of 4 (50.0%)" in str(summary)
    assert str(summary).endswith("Their ids: 1, 3")
    assert run([{**QUESTION, "score": rating} for rating in (1, 4)])[1].agreement is None


def test_each_nested_response_gets_a_row_that_reports_and_scores_again(run, out, tmp_path):
    said = ["The answer is 7.", "The answer is 8."]
    rows, _ = run([{**QUESTION, "response": said}])
    assert [(row["response"], row["response_text"], row["correct"]) for row in rows] == [
        (said, said[0], True),
        (said, said[1], False),
    ]
    assert scored_tables(out).read("problems").response.tolist() == said
    again = score_file(out, tmp_path / "again.jsonl")
    assert (again.rows, again.correct, again.agreement) == (2, 1, None)


def test_tolerances(run):
    near = [{**QUESTION, "response": "<answer>7.05</answer>"}]
    options = [{}, {"tolerance": 0.1}, {"relative": 0.01}]
    assert [run(near, **option)[1].correct for option in options] == [0, 1, 1]


def test_a_users_column_is_renamed_and_never_lost(run, out, tmp_path):
    [row], summary = run([{**QUESTION, "correct": "mine", "original_correct": "too", "interp": 1}])
    assert (row["correct"], row["original_correct"]) == (True, "too")
    assert (row["original_original_correct"], row["original_interp"]) == ("mine", 1)
    assert "'correct' is kept as 'original_original_correct'" in str(summary)

    score_file(out, tmp_path / "again.jsonl")
    assert read(tmp_path / "again.jsonl")[0].keys() == row.keys()


def test_the_input_is_never_overwritten(tmp_path):
    path = write(tmp_path / "in.jsonl", [QUESTION])
    (tmp_path / "link.jsonl").symlink_to(path)
    for source, target in [(path, path), (tmp_path / "link.jsonl", path), (tmp_path, path)]:
        with pytest.raises(InterpError, match="would change the input"):
            score_file(source, target)
    with pytest.raises(InterpError, match="JSON Lines"):
        score_file(path, tmp_path / "out.csv")
    assert read(path) == [QUESTION]


def test_a_failure_leaves_the_earlier_output_whole(run, out, monkeypatch):
    before, _ = run([QUESTION])

    def fail(*args):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(score, "step_rows", fail)
    with pytest.raises(InterpError, match="No space left"):
        run([PROCEDURE])
    assert read(out) == before
    assert list(out.parent.iterdir()) == [out]


def test_a_scored_file_opens_as_tables_with_no_options(tmp_path, out):
    path = tmp_path / "in.csv"
    path.write_text("Frage;Gold;Text\nOdd: 7?;ja;So. <answer>ja</answer>\nOdd: 7?;ja;\n")
    columns = {"question": "Frage", "answer": "Gold", "response": "Text"}
    score_file(path, out, columns=columns, labels=("ja", "nein"))
    tables = scored_tables(out)
    problems = tables.read("problems")
    assert list(problems) == SCHEMAS["problems"].names
    assert problems.loc[0, ["response", "first_answer", "correct", "finish_reason"]].tolist() == [
        "So. <answer>ja</answer>",
        "ja",
        True,
        "given",
    ]
    assert problems.correct.tolist() == [True, False]
    assert problems.source_id.tolist() == ["0", "0"]
    assert tables.info == {"model": {"name": "scored"}, "study": {"seed": 0}}


def test_joined_scored_files_keep_their_steps_apart(run, out):
    rows, _ = run([PROCEDURE])
    steps = scored_tables(write(out, rows * 2)).read("steps")
    assert steps.written.tolist() == ["10", "5", "10", "5"]
    assert steps.problem_id.nunique() == 2
    assert [list(operands) for operands in steps.operands[:2]] == [[], [1]]


def test_a_file_that_is_not_scored_is_refused(tmp_path):
    with pytest.raises(InterpError, match="line 1: this row has not been scored"):
        scored_tables(write(tmp_path / "in.jsonl", [QUESTION]))
    with pytest.raises(InterpError, match="damaged"):
        scored_tables(write(tmp_path / "in.jsonl", [{"interp": {"problem": {}}}]))


@pytest.mark.slow
def test_scoring_does_not_import_torch(tmp_path, out):
    path = write(tmp_path / "in.jsonl", [PROCEDURE])
    script = (
        "import sys; from interp.runs.score import score_file; score_file(*sys.argv[1:]); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path, out], check=True)
    assert read(out)[0]["correct"]


def test_a_reply_that_ended_before_a_made_up_problem_was_not_cut_off(tmp_path, out):
    response = "Step 1: S3 = 10\nFinal Step: Return S4\n\nx = 1, y = 5\nStep 1: S3 ="
    row = PROCEDURE | {"response": response, "finish_reason": "length"}
    score_file(write(tmp_path / "in.jsonl", [row]), out)
    assert read(out)[0]["under_cause"] == "stopped_early"


def test_a_scored_file_of_an_earlier_release_opens(request):
    path = request.config.rootpath / "tests/runs/format_2/scored.jsonl"
    problems = scored_tables(path).read("problems")
    assert problems.correct.tolist() == [row["correct"] for row in read(path)]


def test_a_file_that_we_did_not_write_is_not_replaced(tmp_path):
    other = write(tmp_path / "other.jsonl", [QUESTION])
    with pytest.raises(InterpError, match=r"other\.jsonl"):
        score_file(write(tmp_path / "in.jsonl", [PROCEDURE]), other)
    assert read(other) == [QUESTION]
