"""Doing one part of a run: a batch of problems, from prompts to stored tables."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import commonprefix
from pkgutil import resolve_name

import pyarrow as pa

from interp.analyses.execution.measure import read_response, respond
from interp.analyses.measurement import Attempt, Measurement, Output, Row, Settings
from interp.model.base import Completion, Engine
from interp.runs.analyses import MEASUREMENTS
from interp.runs.folder import RunFolder
from interp.runs.followups import FOLLOW_UPS
from interp.runs.plan import Job
from interp.runs.problems import token_budget
from interp.runs.schema import to_table
from interp.runs.study import Study
from interp.text.reading import Reading

FIRST_PASS = "batch"


@dataclass(frozen=True)
class Part:
    """`stage` is the first pass or a follow-up's name."""

    stage: str
    index: int
    jobs: Sequence[Job]

    @property
    def name(self) -> str:
        return f"{self.stage}-{self.index:06}"


class Worker:
    """Holds the model. A part's tables depend on that part alone, not on those done before it."""

    def __init__(self, engine: Engine, study: Study, settings: Settings, folder: RunFolder):
        self.engine, self.study, self.settings, self.folder = engine, study, settings, folder
        self._prepared: dict[str, Measurement] = {}

    def do(self, part: Part) -> None:
        started = time.perf_counter()
        attempts = [self._attempt(job) for job in part.jobs]
        self.engine.begin(self._shared_start(attempts[0]))
        work = self._first_pass if part.stage == FIRST_PASS else self._follow_up
        pieces = defaultdict(list)
        for name, rows in work(part, attempts):
            if len(rows):
                pieces[name].append(to_table(name, rows))
        tables = {name: pa.concat_tables(own).combine_chunks() for name, own in pieces.items()}

        usage = {**self.engine.take_usage(), "seconds": time.perf_counter() - started}
        self.folder.write_part(part.name, tables, usage)

    def _attempt(self, job: Job) -> Attempt:
        prompt = self.engine.render(self.settings.prompter.messages(job.problem))
        budget = token_budget(self.study, job.problem, self.engine.thinks)
        return Attempt(job.id, job.problem, prompt, budget, Reading("", (), ()))

    def _shared_start(self, attempt: Attempt) -> str:
        """All of a prompt that comes before its problem."""
        *examples, asked = attempt.prompt.messages
        blank = self.engine.render((*examples, asked | {"content": "\0"}))
        return commonprefix([attempt.prompt.text, blank.text])

    def _first_pass(self, part: Part, attempts: Sequence[Attempt]) -> Output:
        completions = respond(
            self.engine, attempts, [job.sample for job in part.jobs], self.settings
        )
        problems, read = [], []
        steps: dict[tuple[str, int], Row] = {}
        for job, attempt, completion in zip(part.jobs, attempts, completions, strict=True):
            answered, row, step_rows = read_response(attempt, completion, self.settings)
            problems.append(
                row | {"source_id": job.source, "sample": job.sample, "split": job.split}
            )
            steps |= {(job.id, step["step"]): step for step in step_rows}
            if answered:
                read.append((job, answered))

        for name, path in MEASUREMENTS.items():
            limit = self.study.limits.get(name)
            chosen = [attempt for job, attempt in read if limit is None or job.rank < limit]
            if name not in self.study.work or not chosen:
                continue
            for table, rows in resolve_name(path)(self.engine, chosen, self.settings):
                if table != "steps":
                    yield table, rows
                    continue
                for row in rows:
                    steps[row["problem_id"], row["step"]].update(row)
        yield "problems", problems
        yield "steps", list(steps.values())

    def _follow_up(self, part: Part, attempts: Sequence[Attempt]) -> Output:
        if part.stage not in self._prepared:
            self._prepared.clear()
            self._prepared[part.stage] = FOLLOW_UPS[part.stage].prepare(self.folder, self.engine)
        columns = ["problem_id", "response", "response_ids", "finish_reason"]
        stored = self.folder.tables.read("problems", columns, problem_id=[a.id for a in attempts])
        completions = {
            name: Completion(
                text,
                "length" if reason == "length" else "stop",
                None if ids is None else tuple(ids.tolist()),
            )
            for name, text, ids, reason in stored.itertuples(index=False)
        }
        read = [read_response(a, completions[a.id], self.settings)[0] for a in attempts]
        yield from self._prepared[part.stage](self.engine, [a for a in read if a], self.settings)
