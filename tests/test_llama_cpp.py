"""How the benchmark hands a run's requests to the slots of llama.cpp's server."""

import threading
from pathlib import Path

import interp
from experiments.benchmark import llama_cpp


def test_every_response_and_intervention_is_asked_for():
    run = interp.Run(Path(__file__).parent / "runs/format_1")
    written = [*run.table("problems")["response"], *run.table("interventions")["continuation"]]
    assert sorted(task.expected for task in llama_cpp._tasks(run)) == sorted(written)


def test_a_free_slot_takes_tasks_from_the_end_of_a_busy_ones(monkeypatch):
    helped = threading.Event()

    def complete(url, slot, prompt, tokens):
        if prompt == "c":
            helped.set()
        if slot == 0:
            assert helped.wait(30)
        return str(slot)

    monkeypatch.setattr(llama_cpp, "_complete", complete)
    tasks = [llama_cpp.Task(prompt, 1, "") for prompt in "abcdef"]
    done = sorted(llama_cpp._complete_all("", tasks, 2))
    assert [task for task, _ in done] == tasks
    assert [slot for task, slot in done if task.prompt != "b"] == list("01111")
