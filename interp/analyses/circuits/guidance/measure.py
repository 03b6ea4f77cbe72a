"""Writing the `test` responses again: guided, with random heads, and with no early answer."""

from collections.abc import Sequence
from dataclasses import replace

from interp.analyses.circuits.edges import every_head
from interp.analyses.circuits.guidance.hooks import BIASES, Guide, guide_from, tuned_guide
from interp.analyses.decisions import decisions
from interp.analyses.framework.responses import RERUNS, rerun_rows
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.errors import InterpError
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.tables import columns

#: Whether a response has any wrong choice at a stage.
ERRORS = ("wrong_instruction", "wrong_fetch", "wrong_result")
_OUTCOMES = columns(
    condition=str,
    setting=str,
    **dict.fromkeys(("under", "exact", "over", "correct", "cut_off", *ERRORS), bool),
)
_TABLES = {"reruns": RERUNS, "repair_runs": _OUTCOMES}


def tune(model: Model, traces: Sequence[Trace], settings: Settings, guide: Guide | None) -> Output:
    solved = [model.trace(trace, trace.problem.solution()) for trace in traces]
    if guide and (solved := list(filter(model.fits, solved))):
        for bias in BIASES:
            scores = model.score(solved, at(part="response"), replace(guide, bias=bias).hooks())
            for trace, (logprob,) in zip(solved, scores, strict=True):
                row = {"problem_id": trace.problem.id, "bias": bias, "logprob": logprob}
                yield "bias_scores", [row]


def repair(
    model: Model, traces: Sequence[Trace], settings: Settings, guide: Guide | None
) -> Output:
    yield from _rows(traces, settings, "unguided", "")
    if guide:
        yield from _rows(model.generate(traces, guide.hooks()), settings, "guided", str(guide))
        every = every_head(model.attention_layers, model.heads)
        controls = [guide.at_random(every, settings.rng(t.problem.id, "guide")) for t in traces]
        again = model.generate(traces, [control.hooks() for control in controls])
        for trace, control in zip(again, controls, strict=True):
            yield from _rows([trace], settings, "random", str(control))
    yield from _rows(_forbidden(model, traces), settings, "forbid", "no early answer")


def each_stage(
    model: Model, traces: Sequence[Trace], settings: Settings, guide: Guide | None
) -> Output:
    for stage in guide.heads if guide else ():
        assert guide
        alone = guide.only(stage)
        yield from _rows(model.generate(traces, alone.hooks()), settings, stage, str(alone))


def _forbidden(model: Model, traces: Sequence[Trace]) -> list[Trace]:
    """Wherever the model stops with steps left, open the next step for it and let it go on."""
    results, reached = list(traces), [-1] * len(traces)
    while True:
        prefills = {}
        for index, result in enumerate(results):
            steps = () if result.error else result.reading.steps
            last = steps[-1].number if steps else 0
            # A model that made no progress since the last push is left alone.
            if reached[index] < last < len(result.problem.steps):
                reached[index] = last
                text = result.text[: steps[-1].end] + "\n" if steps else ""
                prefills[index] = text + result.problem.opening(text, last + 1)
        if not prefills:
            return results
        again = model.generate([traces[index] for index in prefills], prefill=prefills.values())
        for index, trace in zip(prefills, again, strict=True):
            results[index] = trace


def _rows(traces: Sequence[Trace], settings: Settings, condition: str, setting: str) -> Output:
    reruns = rerun_rows(traces, settings, "repair", condition, setting)
    if condition != "unguided":
        yield "reruns", reruns
    for trace, row in zip(traces, reruns, strict=True):
        if row["execution"] is None:
            continue
        failed = {f"wrong_{made.stage}" for made in decisions(trace) if made.right is False}
        cut_off = trace.finish_reason == "length"
        outcomes = {error: error in failed for error in ERRORS} | {
            "under": None if row["under_cause"] == "cut_off" else row["execution"] == "under",
            "exact": row["execution"] == "exact" and not cut_off,
            "over": row["execution"] == "over",
            "correct": bool(row["correct"]),
            "cut_off": cut_off,
        }
        labels = {"problem_id": trace.problem.id, "condition": condition, "setting": setting}
        yield "repair_runs", [labels | outcomes]


def _check_unguided(settings: Settings, identity: str) -> None:
    if settings.guide:
        raise InterpError(
            "The analysis repair holds guided responses against the run's own, which --guide "
            "would guide too. Leave out one of the two."
        )


TUNING = Work(
    "repair_tuning",
    tune,
    {"bias_scores": columns(bias=float, logprob=float)},
    lambda size: Cost(size.prompt + len(BIASES) * size.response, 50),
    follow_up=FollowUp("dev", guide_from, limit=2),
    sites=("hook_attn_scores",),
    check=_check_unguided,
)
REPAIR = Work(
    "repair",
    repair,
    _TABLES,
    lambda size: Cost(size.prompt + 3 * size.response, 6 * size.response),
    marks={"condition": ["unguided", "guided", "random", "forbid"]},
    follow_up=FollowUp("test", tuned_guide),
    writes=True,
)
EACH_STAGE = Work(
    "repair_stages",
    each_stage,
    _TABLES,
    lambda size: Cost(size.prompt + 4 * size.response, 6 * size.response),
    marks={"condition": ["instruction", "fetch", "stop"]},
    follow_up=FollowUp("test", tuned_guide),
    writes=True,
)
