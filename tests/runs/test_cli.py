import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import interp
from interp.model.checkpoint import Checkpoint
from interp.runs.launch import check_study, default_folder
from interp.runs.plan import make_plan
from interp.runs.study import load_study
from tests import tiny
from tests.model.server.mock_server import MockServer, completion, failure
from tests.runs.given import write_given

QUICK = ("--steps", "2", "--look-back", "1", "--n", "2", "--max-tokens", "4", "--examples", "0")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        ("--model ./nowhere", {}, "Cannot load the model ./nowhere"),
        ("s.toml", {"s.toml": "steps = [3,"}, "Cannot read the study file s.toml"),
        ("s.toml", {"s.toml": "stpes = 3"}, "Did you mean 'steps'?"),
        ("s.toml", {"s.toml": "n = -1"}, "s.toml: n = -1"),
        ("missing.toml", {}, "missing.toml"),
        ("--steps 3,x", {}, "steps = 'x'"),
        ("--steps 0", {}, "greater than or equal to 1"),
        ("--n 999999", {}, "at most 1,000,000"),
        ("--analyses lense", {}, "'lense' is not among the analyses"),
        ("--limit lens", {}, "NAME=VALUE"),
        ("--suite paper --steps 4", {}, "5, 15, ..., 95"),
        ("--suite paper --look-back 3,9", {}, "1 to 7"),
        ("--suite paper --ranges 1-10,10-1000", {}, "not 10-1000"),
        ("--suite paper --task gsm8k", {}, "cannot be combined"),
        ("--tolerance nan", {}, "finite number"),
        ("--steps 200", {}, "holds 2,048"),
        ("--template t.txt", {"t.txt": "Go on."}, "{question}"),
        ("--data p.csv", {"p.csv": "algorithm,x,y\nStep 1: S3 = S1 ^ S2,1,2"}, "p.csv, line 2"),
        ("--data q.csv --analyses graph", {"q.csv": "question,answer\n1+1?,2"}, "needs procedures"),
        ("--server http://127.0.0.1:1/v1 --analyses lens", {}, "cannot be hooked"),
        pytest.param(
            "--device cuda",
            {},
            "no CUDA",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has CUDA"),
        ),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_line_before_weights_load(
    cli, tiny_folder, tmp_path, monkeypatch, arguments, files, message
):
    monkeypatch.setattr(Checkpoint, "load", None)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    model = () if "--model" in arguments else ("--model", tiny_folder)
    status, _, errors = cli("run", *arguments.split(), *model, "--out", "out")
    assert status == 1 and len(errors.splitlines()) == 1 and message in errors
    assert not (tmp_path / "out").exists()


def test_a_study_file_as_people_save_it(tmp_path):
    (tmp_path / "s.toml").write_bytes(
        b'\xef\xbb\xbfLook-Back = "1, 2"\r\n\r\nSTEPS = 4\r\nn = 1\r\n'
    )
    assert load_study(tmp_path / "s.toml", {"n": 3}) == load_study(
        None, {"look_back": [1, 2], "steps": [4], "n": 3}
    )


def test_a_template_as_people_save_it(tmp_path):
    (tmp_path / "t.txt").write_bytes(b"\xef\xbb\xbfDo this. \r\n \r\n{question}\r\n\r\n")
    plan = make_plan(load_study(None, {"template": "t.txt"}))
    assert plan.jobs[0].problem.prompter.template == "Do this.\n\n{question}"


def test_every_cell_is_split_evenly_and_problems_do_not_depend_on_other_cells():
    jobs = make_plan(load_study(None, {"n": 4, "look_back": [1, 3]})).jobs
    frame = pd.DataFrame({"cell": job.id.rpartition("/")[0], "split": job.split} for job in jobs)
    assert set(frame.value_counts()) == {2} and frame["cell"][:6].is_unique
    alone = make_plan(load_study(None, {"n": 2, "steps": 5, "look_back": 3})).jobs
    assert {(j.id, j.problem.question) for j in alone} < {(j.id, j.problem.question) for j in jobs}


@pytest.mark.slow
def test_a_problem_that_the_paper_suite_repeats_is_one_problem_in_one_split():
    jobs = make_plan(load_study(None, {"suite": "paper", "steps": 5, "n": 20})).jobs
    distinct = {(job.problem.question, job.source, job.split) for job in jobs}
    assert len(distinct) == len({job.problem.question for job in jobs}) < len(jobs)


@pytest.mark.slow
def test_generate_writes_the_published_layout(cli, tmp_path):
    slice_ = [
        "--suite",
        "paper",
        "--ranges",
        "1-10",
        "--number-types",
        "int",
        "--look-back",
        "3",
        "--out",
        "d",
    ]
    assert cli("generate", *slice_)[0] == 0
    (file,) = tmp_path.rglob("*.jsonl")
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    assert file == tmp_path / "d/range_1_10/int/look_back3/mixed.jsonl"
    assert (len(rows), rows[-1]["x"], rows[-1]["y"], rows[-1]["expected_output"]) == (
        1000,
        9,
        2,
        "0.25",
    )
    assert "other problems" in cli("generate", *slice_, "--n", "1")[2]


@pytest.mark.slow
def test_a_dry_run_stores_nothing_and_foresees_the_tokens(
    cli, tiny_folder, tmp_path, monkeypatch, unreported
):
    options = (
        "--model",
        tiny_folder,
        "--data",
        write_given(tmp_path / "g.jsonl", n=2),
        "--given-responses",
    )
    options += ("--prefills", "delete,only,shuffle", "--out", "out")
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "load", None)
        _, printed, _ = cli("run", *options, "--dry-run")
    assert "Memory: " in printed and "Disk: " in printed and not (tmp_path / "out").exists()
    foreseen = int(printed.split("about ")[1].split()[0].replace(",", ""))
    cli("run", *options)
    usage = interp.Run("out").summary["usage"]
    assert 0.5 < foreseen / (usage["computed_tokens"] + usage["hooked_tokens"]) < 2


@pytest.mark.slow
def test_samples_stand_beside_the_greedy_response(cli, tiny_folder):
    assert cli("run", "--model", tiny_folder, *QUICK, "--samples", "2", "--out", "out")[0] == 0
    problems = interp.Run("out").table("problems")
    assert problems["sample"].tolist() == [0, 1, 2] * 2 and problems["problem_id"].is_unique
    assert problems.groupby("source_id")["response"].nunique().min() > 1
    assert set(problems["under_cause"]) <= {"cut_off", "no_trace"}
    run = interp.Run("out")
    assert (run.info["problems"], run.info["responses"]) == (2, 6)
    rates = run.table("rates").query("measure == 'accuracy' and by == 'num_steps'")
    assert dict(zip(rates["subset"], rates["n"], strict=True)) == {"all": 2, "sampled": 4}
    assert "single model" in cli("run", *["--model", tiny_folder] * 2, *QUICK, "--out", "out")[2]


def test_the_default_folder_is_found_again_at_another_pace(tiny_folder):
    def folder(**options):
        return default_folder(check_study(load_study(None, {"model": tiny_folder, **options})))

    assert folder() == folder(workers=2, timeout=300) != folder(seed=1)


@pytest.mark.slow
def test_a_given_response_keeps_its_cut_off_and_its_look_back(
    cli, tiny_folder, tmp_path, unreported
):
    algorithm = "Step 1: S3 = S1 + S2\nStep 2: S4 = S3 * S2\nFinal Step: Return S4"
    row = {"algorithm": algorithm, "x": 2, "y": 3, "response": "S3 = 5\nS4 = 1"}
    row |= {"Finish Reason": "length", "look_back": 7, "operation": "mixed"}
    (tmp_path / "g.jsonl").write_text(json.dumps(row))
    options = ["--data=g.jsonl", "--given-responses", "--analyses=execution", "--out=out"]
    cli("run", "--model", tiny_folder, *options)
    cli("score", "g.jsonl", "--out", "scored.jsonl")
    for path in ("out", "scored.jsonl"):
        (found,) = interp.Run(path).table("problems").itertuples()
        assert (found.under_cause, found.look_back, found.operation) == ("cut_off", 7, "mixed")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")
def test_a_tasks_responses_are_read_under_their_own_prompts(tiny_folder, tmp_path, unsummarized):
    row = {"question": "2 + 5?", "answer": 7, "response": "The answer is 7."}
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Add 2, 5."}]
    task = interp.Task("t", [row | {"prompt": "Q: 2 + 5?\nA: "}, row | {"messages": turns}])
    options = {"given_responses": True, "analyses": ["execution"], "out": tmp_path / "out"}
    problems = interp.run(task=task, model=tiny_folder, **options).table("problems")
    rendered, chat = problems.sort_values("problem_id").prompt
    assert rendered == "<s><|user|>\nQ: 2 + 5?\nA: <|end|>\n<|assistant|>\n"
    assert "Be brief." in chat and "Add 2, 5." in chat and "<answer>" not in chat
    assert problems.response.tolist() == [row["response"]] * 2


@pytest.mark.slow
def test_a_damaged_run_is_named_and_a_stray_file_is_passed_over(cli, request):
    run = Path(shutil.copytree(request.config.rootpath / "tests/runs/released/generated", "old"))
    (part,) = run.glob("steps.parquet/*.parquet")
    (part.parent / "Thumbs.db").write_bytes(b"x")
    (run / "summary.json").write_text("")
    assert cli("report", run)[0] == 0
    part.write_bytes(part.read_bytes()[:100])
    assert "is damaged" in cli("report", run)[2]


@pytest.mark.slow
def test_a_training_folder_is_swept_in_the_order_of_its_steps(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.runs.reporting.render_report", lambda *_: "")
    for seed, step in enumerate((100, 20)):
        tiny.save_tiny(tmp_path / "training" / f"checkpoint-{step}", tiny.tiny_model(seed=seed))
    assert (
        cli("run", "--model", "training", *QUICK, "--analyses", "execution", "--out", "out")[0] == 0
    )
    assert "checkpoint-20" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert cli("report", "out", "--out", "again.html", "--figures", "f", "--formats", "csv")[0] == 0
    assert pd.read_csv("f/compare_training.csv")["training_step"].unique().tolist() == [20, 100]
    with pytest.raises(interp.InterpError, match=r"interp\.sweep"):
        interp.run(model="training")


@pytest.mark.slow
def test_a_typed_procedure(cli, tiny_folder, tmp_path, unreported):
    status, printed, _ = cli(
        "trace",
        "S3 = S1 + S2; S4 = S3 * S2",
        "--x",
        "-7",
        "--y",
        "2.5",
        "--model",
        tiny_folder,
        "--max-tokens",
        "4",
    )
    (folder,) = (tmp_path / "runs").iterdir()
    assert status == 0 and folder.name in printed
    assert interp.Run(folder).table("steps")["expected"].tolist() == ["-4.5", "-11.25"]
    assert "S9 before it is defined" in cli("trace", "S3 = S9 + S2", "--x", "1", "--y", "2")[2]


@pytest.mark.slow
def test_a_free_form_task_gets_prefills_lens_and_attention(cli, tiny_folder, tmp_path):
    response = "It has 4 legs. It barks.\nThe answer is dog."
    (tmp_path / "q.jsonl").write_text(
        json.dumps({"question": "Who?", "answer": "cat", "response": response})
    )
    options = [
        "--data",
        "q.jsonl",
        "--labels",
        "cat,dog",
        "--given-responses",
        "--max-tokens",
        "4",
        "--out",
        "out",
    ]
    assert cli("run", "--model", tiny_folder, *options)[0] == 0
    run = interp.Run("out")
    assert run.table("interventions")["prefill"][1].strip() == "It barks.\nThe answer is"
    assert set(run.table("answer_attention")["step"]) == {1, 2}
    answers = run.table("answer_lens").query("step.isna()")
    assert dict(zip(answers["target"], answers["text"], strict=True)) == {
        "written": "dog",
        "expected": "cat",
        "decoy": "cat",
    }


@pytest.mark.slow
def test_a_served_run_keeps_failed_rows_retries_them_and_stores_no_secret(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("INTERP_API_KEY", "secret-key")
    problems = [
        job.problem
        for job in make_plan(load_study(None, {"steps": 2, "look_back": 1, "n": 2})).jobs
    ]
    server, broken = MockServer("flag"), [problems[1]]

    def reply(body):
        problem = next(p for p in problems if p.question in body["messages"][0]["content"])
        if problem in broken:
            return failure(500)
        return completion("7</answer>" if len(body["messages"]) > 1 else problem.solution())

    server.reply = reply
    command = (
        "run",
        "--server",
        f"{server.url}?key=secret-query",
        "--model",
        "m",
        *QUICK,
        "--retries",
        "0",
        "--out",
        "out",
    )
    try:
        assert cli(*command)[0] == 0
        assert interp.Run("out").table("problems")["finish_reason"].tolist() == ["stop", "error"]
        broken.clear()
        assert cli(*command)[0] == 0
    finally:
        server.stop()
    run = interp.Run("out")
    assert run.table("problems")["correct"].all() and run.summary["usage"]["completion_tokens"] > 0
    assert set(run.table("interventions")["mode"]) == {"prefill"}
    assert not any(
        b"secret-" in path.read_bytes() for path in run.path.rglob("*") if path.is_file()
    )


@pytest.mark.slow
def test_a_repeated_list_option_keeps_every_value(cli, unsummarized, monkeypatch):
    monkeypatch.setattr("interp.cli._show", lambda *_: None)
    repeats = "--steps 3 --steps 4,5 --analyses direct --analyses attention --n 2 --n 1"
    options = "--model faithful --family variables --limit attention=0 --out out"
    status, _, errors = cli("run", *repeats.split(), *options.split())
    study = interp.Run("out").info["study"]
    assert status == 0 and "--n takes one value" in errors
    assert (study["steps"], study["n"]) == ([3, 4, 5], 1)
    assert study["analyses"] == ["execution", "direct", "attention"]


@pytest.mark.slow
def test_a_run_in_which_every_row_overflows_fails(cli, tmp_path):
    model = tiny.tiny_model()
    folder = tiny.save_tiny(tmp_path / "model", model)
    (token,) = tiny.tiny_tokenizer().encode("x", add_special_tokens=False)
    model.model.embed_tokens.weight[token] = torch.inf
    model.save_pretrained(folder)
    status, _, errors = cli("run", "--model", folder, *QUICK, "--samples", "1", "--out", "out")
    assert status == 1 and "Every response failed" in errors and "dtype" in errors
    assert set(interp.Run("out").table("problems")["finish_reason"]) == {"error"}


@pytest.mark.slow
def test_a_given_response_that_overflows_gets_an_error_and_no_signals(tmp_path, unsummarized):
    model, tokenizer = tiny.tiny_model(), tiny.tiny_tokenizer()
    model.model.embed_tokens.weight[tokenizer.convert_tokens_to_ids("~")] = torch.inf
    texts = {"sound": "Add. The answer is 4.", "overflows": "Add~. The answer is 4."}
    problems = [interp.Problem("2 + 2?", answer=4, id=id, response=t) for id, t in texts.items()]
    options = {"model": model, "tokenizer": tokenizer, "analyses": "attention"}
    run = interp.run(problems=problems, out=tmp_path, **options)
    errors = run.table("problems")["error"]
    assert errors.isna().tolist() == [True, False] and "another dtype" in errors[1]
    assert set(run.table("answer_attention")["problem_id"]) == {"sound"}


def test_a_given_limit_leaves_the_other_limits_of_a_study_file(tmp_path):
    (file := tmp_path / "study.toml").write_text("[limits]\nlens = 2\nrepair = 3\n")
    assert load_study(file, {"limits": ["repair=9"]}).limits == {"lens": 2, "repair": 9}
