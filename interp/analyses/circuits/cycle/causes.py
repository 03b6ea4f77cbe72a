"""Where each stage's top heads look at every choice, and so why a response first goes wrong."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from interp.analyses.behavior.execution.claims import PROVOKED, provoked_note
from interp.analyses.circuits.cycle.ranking import stage_heads
from interp.analyses.circuits.cycle.stops import stop_choice
from interp.analyses.circuits.edges import Head
from interp.analyses.circuits.heads import head_names, top_heads
from interp.analyses.circuits.nodes import Node, prompt_nodes
from interp.analyses.decisions import Decision, decisions
from interp.analyses.framework.claims import Claim
from interp.analyses.framework.panels import Panel
from interp.analyses.framework.work import Cost, FollowUp, Output, Settings, Work
from interp.model.model import Model
from interp.model.places import at
from interp.model.trace import Trace
from interp.stats.rates import Rates
from interp.stats.responses import STEP, require, responses, with_response
from interp.stats.result import result
from interp.stats.tables import Row, Tables, columns

# So many choices are read in one call, which bounds the patterns' size on a long trace.
_PIECE = 16
_CAUSES = {
    "instruction": "another line",
    "input": "an input",
    "last_line": "the last line",
    "sentence": "another sentence",
    "example_line": "an example's line",
    "example_step": "an example's step",
    "example_answer": "an example's answer",
}
_DUE = {"instruction": "the step's own line", "fetch": "the due value", "stop": "the next line"}
#: Where a response can first go wrong. At `other`, none of its choices was read as wrong.
PLACES = {
    "instruction": "in finding an instruction",
    "fetch": "in fetching a value",
    "result": "in computing a result",
    "stop": "in going on or stopping",
    "other": "outside the cycle's choices",
}
_COPY = "a copy of the due value"
_CHOICE = {"stage": str, "step": int, "operand": int, "written": str, "due": str}
_NUMBERS = ("attention", "confidence", "cause_attention")
_OFFSETS = ("start", "end", "keys_start", "keys_end", "cause_start", "cause_end", "distance")
_TABLE = columns(
    **_CHOICE,
    right=bool,
    cause=str,
    **dict.fromkeys(_OFFSETS, int),
    **dict.fromkeys(_NUMBERS, "float32"),
)
_TOKENS = columns(
    stage=str, step=int, wrong=bool, distance=int, mass=float, share=float, confidence=float
)


def measure(
    model: Model, traces: Sequence[Trace], settings: Settings, heads: Mapping[str, Sequence[Head]]
) -> Output:
    site = "blocks.{}.attn.hook_pattern".format
    sites = sorted({site(layer) for chosen in heads.values() for layer, _ in chosen})
    for trace in filter(model.fits, traces):
        every, nodes = decisions(trace), prompt_nodes(trace)
        for piece in (every[n : n + _PIECE] for n in range(0, len(every), _PIECE)):
            queries = sorted({query for made in piece for query in made.queries})
            where = at(positions=queries)
            patterns = model.read(trace, sites, where) if sites else {}
            sureness = model.logits(trace, where).log_softmax(-1).amax(-1).cpu().numpy()
            for made in piece:
                rows = np.searchsorted(queries, made.queries)
                row = {key: getattr(made, key) for key in (*_CHOICE, "right", "start", "end")}
                row |= {"problem_id": trace.problem.id, "confidence": sureness[rows].mean()}
                if chosen := heads.get(made.stage):
                    each = [patterns[site(n)][head, rows].float().cpu() for n, head in chosen]
                    parts = _parts(trace, made, nodes)
                    masses = _masses(parts, np.mean([p.numpy() for p in each], 0))
                    row |= _looks(trace, made, parts, masses)
                    if made.keys and made.stage != "stop":
                        tokens = _tokens(made, parts, masses, sureness[rows])
                        yield (
                            "decision_tokens",
                            [{"problem_id": trace.problem.id} | t for t in tokens],
                        )
                yield "decisions", [row]


def _masses(parts: Sequence[Node], pattern: np.ndarray) -> np.ndarray:
    """The attention of each query to each part, as `[part, query]`."""
    masses, taken = [], set[int]()
    for _, positions in parts:
        masses.append(pattern[:, list(set(positions) - taken)].sum(1))
        taken.update(positions)
    return np.array(masses)


def _tokens(
    made: Decision, parts: Sequence[Node], masses: np.ndarray, sureness: np.ndarray
) -> Iterator[Row]:
    """For the monitor: each token up to the first wrong one, as seen before it was written."""
    is_due = np.array([part.name in (_DUE.get(made.stage), _COPY) for part in parts])
    due, rival = masses[is_due].sum(0), masses[~is_due].max(0, initial=1e-9)
    for index, query in enumerate(made.queries):
        wrong = not made.right and query == made.deciding
        row = {"stage": made.stage, "step": made.step, "wrong": wrong, "mass": masses[0, index]}
        row |= {"share": due[index] / (due + rival)[index], "confidence": sureness[index]}
        yield row | {"distance": query - made.keys[-1]}
        if wrong:
            return


def _looks(trace: Trace, made: Decision, parts: Sequence[Node], masses: np.ndarray) -> Row:
    """The attention to what is due and, at a wrong choice, the part of the text that gets most."""
    row: Row = {}
    starts, ends = trace.tokens.starts, trace.tokens.ends
    if made.keys:
        row = {"attention": masses[0].mean(), "distance": made.queries[0] - made.keys[-1]}
        row |= {"keys_start": starts[made.keys[0]], "keys_end": ends[made.keys[-1]]}
    if made.right is False and parts:
        deciding = masses[:, made.queries.index(made.deciding)]
        cause, positions = parts[int(deciding.argmax())]
        row |= {"cause": cause, "cause_attention": deciding.max()}
        row |= {"cause_start": starts[positions[0]], "cause_end": ends[positions[-1]]}
    return row


def _parts(trace: Trace, made: Decision, nodes: Sequence[Node]) -> list[Node]:
    """What a choice could look at. Where two parts overlap, the tokens count for the first."""

    def part(cause: str, start: int | None, end: int | None) -> Node:
        is_earlier = start is not None and end is not None and end <= made.start
        return Node(cause, trace.tokens.overlapping(start or 0, end or 0) if is_earlier else ())

    parts, line = [Node(_DUE.get(made.stage), made.keys)], made.step + (made.stage == "stop")
    for step in trace.steps:
        values = [(step.value_start, step.value_end), *((o.start, o.end) for o in step.operands)]
        for start, end in values if made.stage == "fetch" else ():
            is_copy = trace.text[start:end] == made.due
            parts.append(part(_COPY if is_copy else "another value", start, end))
        if made.stage == "fetch" and step.number == made.step:
            parts += [part("an operand's name", o.name_start, o.name_end) for o in step.operands]
        parts.append(part("an earlier step", step.start, step.end))
    for name, positions in nodes:
        is_near = (
            name.kind == "instruction" and made.stage != "fetch" and abs(name.number - line) < 2
        )
        parts.append(Node("a neighbouring line" if is_near else _CAUSES[name.kind], positions))
    return [node for node in parts if node.positions]


@result(problem_id=str, **_CHOICE, cause=str)
def first_errors(tables: Tables) -> Iterator[Row]:
    """Each measured response's first wrong choice, or else what is known of its fault."""
    require(tables, "decisions")
    rows = tables.read("decisions", ["problem_id", *_CHOICE, "right", "start", "cause"])
    wrong = rows[rows["right"].isin([False])].sort_values("start", kind="stable")
    yield from (first := wrong.drop_duplicates("problem_id")).to_dict("records")
    known = responses(tables, "correct", "cut_off", "first_error", "first_error_step")
    for row in known[known.index.isin({*rows["problem_id"]} - {*first["problem_id"]})].itertuples():
        if pd.notna(row.first_error) or not (pd.isna(row.correct) or row.correct):
            cause = row.first_error if pd.notna(row.first_error) else "the answer"
            cause = "the token budget" if row.cut_off else str(cause).replace("_", " ")
            yield {
                "problem_id": row.Index,
                "stage": "other",
                "step": row.first_error_step,
                "cause": cause,
            }


def claims(tables: Tables) -> Iterator[Claim]:
    if "first_errors" not in tables or "decisions" not in tables:
        return
    rows = with_response(tables.read("first_errors").dropna(subset="stage"), tables)
    if (counts := rows["stage"].value_counts()).empty:
        fields: Row = {
            "reason": "no measured response has an error",
            "short_answer": "No error was seen",
        }
        yield Claim("first_error_stage", "errors start at one stage", topic="stage", **fields)
        return
    stage, *others = counts.index
    causes = rows.loc[rows["stage"] == stage, "cause"].value_counts().head(3)
    listed = ", ".join(f"{cause} ({count})" for cause, count in causes.items())
    lead = "Those are due to" if stage == "other" else "There the stage's top heads look most at"
    notes = [f"{lead}: {listed}."] if listed else []
    if others:
        notes.append(f"The rest arise {', '.join(f'{PLACES[s]} ({counts[s]})' for s in others)}.")
    if provoked := provoked_note(Rates(tables)) * (stage == "stop"):
        notes.append(provoked)
    measured = tables.read("decisions", ["problem_id"])["problem_id"].nunique()
    if measured < (written := len(responses(tables, "correct"))):
        notes.append(f"Only {measured:,} of the {written:,} responses were measured for this.")
    commonest = " and ".join(PLACES[tied] for tied in counts.index[counts == counts.max()])
    yield Claim.of_mean(
        "first_error_stage",
        f"the first error arises {PLACES[stage]}",
        rows.assign(there=(rows["stage"] == stage).astype(bool)),
        "there",
        cases="faulty responses",
        topic="stage",
        note=" ".join(notes),
        short_answer=f"Most often {commonest}" + PROVOKED * bool(provoked),
        figure="error_stages",
    )


def _marks(tables: Tables, rows: pd.DataFrame) -> pd.DataFrame:
    """A step's first wrong choice. That of a stop belongs to what should have come next."""
    rows = with_response(rows[rows["right"].isin([False])].sort_values("start"), tables)
    rows["step"] = rows["step"] + rows["stage"].isin(["stop"])
    rows["step"] = rows["step"].where(rows["step"] <= rows["num_steps"])
    rows = rows.drop_duplicates(STEP)
    heads = {stage: head_names(top, ", ") for stage, top in _top_heads(tables).items()}
    looking = "heads " + rows["stage"].map(heads).astype("string") + " look most at "
    due, most = (
        (100 * rows[column]).map(" ({:.0f}%)".format, na_action="ignore").astype("string")
        for column in ("attention", "cause_attention")
    )
    marks = {
        "": "went wrong " + rows["stage"].map(PLACES).astype("string") + "; due: " + rows["due"],
        "keys_": "what it should read" + due.fillna(""),
        "cause_": looking + rows["cause"] + most,
    }
    return pd.concat(
        rows[STEP].assign(start=rows[f"{kind}start"], end=rows[f"{kind}end"], mark=mark)
        for kind, mark in marks.items()
    )


def _top_heads(tables: Tables) -> dict[str, Sequence[Head]]:
    """With no heads of its own, a stop is watched through those that find the next line."""
    top = {stage: top_heads(ranked) for stage, ranked in stage_heads(tables).items()}
    choice = stop_choice(tables)
    return top | {"stop": choice.heads if choice else top.get("instruction", ())}


PANEL = Panel(
    "Where it went wrong",
    "decisions",
    "text",
    shape=_marks,
    note="The step's first wrong choice, and its stage's attention just before the wrong token.",
)
STAGE_ATTENTION = Work(
    "stage_attention",
    measure,
    {"decisions": _TABLE, "decision_tokens": _TOKENS},
    lambda size: Cost(size.whole + size.response / 2, 300 * size.steps),
    follow_up=FollowUp(None, _top_heads),
    sites=("hook_pattern",),
)
