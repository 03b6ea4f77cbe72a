"""Doing one shard of a run: a batch of problems, from prompts to stored tables."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from os.path import commonprefix
from typing import Any

from interp.analyses.framework.work import Settings
from interp.errors import InterpError
from interp.model.base import Engine
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.runs.folder import RunFolder
from interp.runs.models import model_record
from interp.runs.plan import Job
from interp.runs.schema import FIRST_PASS
from interp.runs.shards import Assignment, Contents, Shard
from interp.runs.study import Study
from interp.runs.token_log import TokenLog
from interp.stats.tables import Row

#: A shard that takes longer than this many seconds stores what it has between two pieces of work.
PATIENCE = 15.0

_RESPONSE = ["problem_id", "response", "response_ids", "finish_reason", "error"]


class Worker:
    """Holds the model. Up to rounding, a shard's tables do not depend on what was done before."""

    def __init__(self, engine: Engine, study: Study, settings: Settings, folder: RunFolder):
        self.engine, self.study, self.settings, self.folder = engine, study, settings, folder
        self._guidance = settings.guide.hooks() if settings.guide else []
        self.model, self._version = Model(engine, self._guidance), engine.version()
        self._work, self._since, self._sized = "", 0.0, False
        #: The problems for which the cache was last emptied.
        self._cached: set[str] = set()
        #: The forecast of the shard's finished work and of that in hand, and the tokens before it.
        self._progress = 0.0, 0.0, 0

    def describe(self) -> dict[str, Any]:
        return model_record(self.engine)

    def activity(self) -> tuple[str, int]:
        return self._work, self.engine.tokens_done

    def in_hand(self) -> float:
        """How much of the shard is done, in forecast tokens. Work in hand never counts as whole."""
        finished, expected, before = self._progress
        return finished + min(self.engine.tokens_done - before, 0.9 * expected)

    def do(self, shard: Shard) -> Shard:
        """Do the work that the shard still lacks, and return the shard once it is stored."""
        # In half precision the text can depend on the passes, so they are those of the run's start.
        if not self._sized and (recorded := self.folder.info["model"].get("pass_size")):
            self.engine.use_pass_size(recorded)
            self.model = Model(self.engine, self._guidance)
        self._sized = True
        self.folder.recover(shard.name)
        contents = Contents(shard)
        contents.resume(self.folder)
        contents.usage.pop("failed_requests", None)
        self._since = time.perf_counter()
        facts = self.folder.info["model"], self.settings.seed, str(self.settings.guide)
        self._log = TokenLog(self.folder.texts_file(shard.name), facts)
        finished, before = 0.0, self.engine.tokens_done
        # A follow-up on the same problems finds their texts in the cache.
        if shard.stage == FIRST_PASS or not self._cached >= {job.id for job in shard.jobs}:
            self.engine.begin(self._shared_start(shard.jobs))
            self._cached = {job.id for job in shard.jobs}
        traces, patience = cache(partial(self._stored_traces, contents)), PATIENCE
        try:
            for asked, due in shard.missing(self.folder.manifest(shard.name)):
                if time.perf_counter() - self._since > patience and not contents.is_empty:
                    self._store(contents)
                    self._log.clear()
                    # Large tables take long to write, and are then written less often.
                    patience = PATIENCE * max(1.0, time.perf_counter() - self._since)
                self._progress = finished, (expected := asked.tokens * len(due)), before
                self._measure(asked, due, contents, traces)
                finished, before = finished + expected, self.engine.tokens_done
        except Exception:
            if not contents.is_empty:
                self._store(contents)
            raise
        finally:
            self.engine.logged = None
        self._store(contents)
        self._log.clear()
        self._progress = 0.0, 0.0, 0
        return shard

    def _measure(
        self,
        asked: Assignment,
        due: list[str],
        contents: Contents,
        traces: Callable[[], list[Trace]],
    ) -> None:
        work, wanted, self._work = asked.work, set(due), asked.work.name
        # Only a user's analysis has a version, and only that may edit the model.
        logged = self._log.following((work.name, asked.version, due))
        self.engine.logged = None if work.version else logged
        if "problems" in work.tables:
            chosen = self._respond([job for job in contents.shard.jobs if job.id in wanted])
        else:
            chosen = [trace for trace in traces() if trace.problem.id in wanted]
        choice = (asked.choice,) if work.follow_up else ()
        with self.engine.held(trusted=not work.version):
            output = work.measure(self.model, chosen, self.settings, *choice) if chosen else ()
            contents.add(work, due, iter(output))

    def _store(self, contents: Contents) -> None:
        if self.engine.version() != self._version:
            raise InterpError(
                "The model's weights or hooks changed during the run, so this part is not stored. "
                "An analysis must undo its edits, and training must wait until the run has ended."
            )
        now = time.perf_counter()
        contents.usage.update({**self.engine.take_usage(), "seconds": now - self._since})
        self._since = now
        # A shard whose requests failed for a passing reason is stored, but is tried again.
        final = not contents.usage["failed_requests"]
        self.folder.change(contents.shard.name, contents.files(self.folder, final))

    def _shared_start(self, jobs: Sequence[Job]) -> str:
        """All that the prompts have in common before their problems."""
        texts = []
        for problem in (job.problem for job in jobs):
            *examples, asked = problem.messages
            blank = (*examples, asked | {"content": "\0"})
            texts.append(self.model.trace(problem, "").prompt)
            if not problem.prompt:
                texts.append(self.engine.render(blank).text)
        return commonprefix(texts)

    def _respond(self, jobs: Sequence[Job]) -> list[Trace]:
        """Sample 0 is greedy. A response that came with the problem is taken as it is."""
        asked = [job for job in jobs if job.problem.response is None]
        written = self.model.generate(
            [job.problem for job in asked],
            max_tokens=self.study.max_tokens,
            temperature=[self.settings.temperature * bool(job.sample) for job in asked],
            seed=[self.settings.rng(job.id, "response").getrandbits(31) for job in asked],
        )
        given = [self.model.trace(job.problem) for job in jobs if job.problem.response is not None]
        traces = {trace.problem.id: trace for trace in (*written, *self._unless_overflowed(given))}
        for job in (job for job in jobs if job.problem.error):
            traces[job.id] = replace(traces[job.id], finish_reason="error", error=job.problem.error)
        return [traces[job.id] for job in jobs]

    def _unless_overflowed(self, given: Sequence[Trace]) -> Iterator[Trace]:
        """A given text on which the model overflows gets the error that a generated one would."""
        if self.model.served or not given:
            yield from given
            return
        from interp.model.engine.decoding import NOT_FINITE

        # All that follows an overflow is NaN, so the last position tells.
        for trace, logits in zip(given, self.model.logits(given, at(positions=-1)), strict=True):
            finite = logits.logsumexp(-1).isfinite().all()
            yield trace if finite else replace(trace, finish_reason="error", error=NOT_FINITE)

    def _stored_traces(self, contents: Contents) -> list[Trace]:
        """The responses that could be read, from their rows, as a run that goes on has them."""
        jobs = contents.shard.jobs
        if contents.shard.stage == FIRST_PASS:
            table = contents.table("problems")
            rows: list[Row] = table.select(_RESPONSE).to_pylist() if table else []
        else:
            stored = self.folder.tables.read("problems", _RESPONSE, problem_id=[j.id for j in jobs])
            rows = stored.astype(object).where(stored.notna(), None).to_dict("records")
        read = {row["problem_id"]: row for row in rows if row["error"] is None}
        return [
            self.model.trace(
                job.problem,
                row["response"],
                row["response_ids"],
                "length" if row["finish_reason"] == "length" else "stop",
                max_tokens=self.study.max_tokens,
            )
            for job in jobs
            if (row := read.get(job.id))
        ]
