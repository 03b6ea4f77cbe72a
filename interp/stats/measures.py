"""The observations behind every rate and mean.

Each function gives a frame with `problem_id`, perhaps some of `DETAILS`, and a column per
measure. A boolean column is a rate. A missing value is not counted.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from interp.stats.attention import operand_attention
from interp.stats.intervals import parse_numbers
from interp.stats.layers import by_layer
from interp.stats.responses import equals, responses, under_executed, written_steps
from interp.stats.tables import Tables

DETAILS = ["step", "live", "position", "head"]
RATE_DIFFERENCES = {"gain", "resample_importance"}
UNDER_CAUSES = ["stopped_early", "skipped", "no_trace", "looped"]
ERROR_KINDS = [
    "skipped",
    "ended_early",
    "operands_swapped",
    "wrong_operation",
    "wrong_operand",
    "arithmetic",
]
_STEP = ["problem_id", "step"]


def answers(tables: Tables) -> pd.DataFrame:
    flags = {
        "correct": "accuracy",
        "correct_any": "correct_any",
        "answered": "answer_rate",
        "self_corrected": "self_correction",
        "premature": "premature",
        "copies_last": "copies_last",
    }
    rows = responses(tables, *flags, "answer_position", "steps_executed", "finish_reason")
    found = rows[list(flags)].astype("boolean").rename(columns=flags)
    found["answer_position"] = rows["answer_position"]
    found["premature_position"] = rows["answer_position"].where(found["premature"].fillna(False))
    rigid = rows["steps_executed"].astype("Int64") < 2
    found["rigidity"] = rigid.mask(rigid.fillna(False) & rows["finish_reason"].isin(["length"]))
    if "direct" in tables:
        direct = tables.read("direct", ["problem_id", "error", "correct"]).set_index("problem_id")
        right = direct["correct"].astype("boolean").mask(direct["error"].notna())
        found["direct_accuracy"] = right.reindex(found.index)
        found["gain"] = found["accuracy"].astype(float) - found["direct_accuracy"].astype(float)
    return found.reset_index()


def execution(tables: Tables) -> pd.DataFrame:
    """Shares of the procedures whose execution is known. `cut_off` is one of all responses."""
    columns = ["execution", "paper_execution", "first_error", "first_error_step", "finish_reason"]
    rows = responses(tables, *columns)
    known = under_executed(rows).notna()
    found = {"cut_off": rows["cut_off"] | rows["finish_reason"].isin(["length"])}
    for name in ("under", "exact", "over"):
        found[name] = equals(rows["execution"], name).where(known)
        found[f"paper_{name}"] = equals(rows["paper_execution"], name).where(known)
    for column, kinds in {"under_cause": UNDER_CAUSES, "first_error": ERROR_KINDS}.items():
        for kind in kinds:
            found[f"{column}_{kind}"] = rows[column].isin([kind]).astype("boolean").where(known)
    found["first_error_step"] = rows["first_error_step"].where(known)
    return pd.DataFrame(found).reset_index()


def steps(tables: Tables) -> pd.DataFrame:
    if "steps" not in tables:
        return pd.DataFrame()
    flags = ["correct", "consistent", "necessary", "sufficient", "edit_changed"]
    rows = _placed_steps(tables, *flags, "delete_score", "edit_score")
    rows = rows.astype(dict.fromkeys(flags, "boolean"))
    rows = rows.assign(step_error=~rows.pop("correct"), step_inconsistent=~rows.pop("consistent"))
    return rows.rename(columns={"necessary": "necessity", "sufficient": "sufficiency"})


def step_prefills(tables: Tables) -> pd.DataFrame:
    """Prefills that are about one step."""
    if "steps" not in tables or "interventions" not in tables:
        return pd.DataFrame()
    rows = _prefills(tables, "delete", "only", "edit", "resample").dropna(subset="step")
    rows = rows.astype({"step": int}).merge(_placed_steps(tables), on=_STEP)
    kind, last = rows["kind"], rows["position"] == "last"
    # On a whole trace, the right answer and a copy of the last number are the same thing. Only
    # a prefill that ends on another step can tell them apart.
    ends_elsewhere = ((kind == "only") & ~last) | ((kind == "delete") & last)
    harmless = (kind == "edit") & (~rows["predicted_change"]).fillna(False)
    return rows[[*_STEP, "live", "position"]].assign(
        prefill_copied=rows["copied"].where(ends_elsewhere),
        # After the last step, copying the edited number would count as following it.
        edit_follows_executor=rows["follows_executor"].where((kind == "edit") & ~last),
        edit_changed_unpredicted=rows["changed"].where(harmless),
        resample_changed=rows["changed"].where(kind == "resample"),
    )


def trace_prefills(tables: Tables) -> pd.DataFrame:
    """Prefills that are about the whole trace, or about how many of its steps are kept."""
    if "interventions" not in tables:
        return pd.DataFrame()
    names = {kind: f"{kind}_changed" for kind in ("identity", "truncate", "filler", "trailing")}
    names["shuffle"] = "order_sensitivity"
    rows = _prefills(tables, *names)
    found = rows[_STEP].assign(trailing_copied=rows["copied"].where(rows["kind"] == "trailing"))
    for kind, name in names.items():
        found[name] = rows["changed"].where(rows["kind"] == kind)
        if kind != "identity":
            found[f"{kind}_score"] = -rows["logprob_change"].where(rows["kind"] == kind)
    return found


def resampling(tables: Tables) -> pd.DataFrame:
    """How much more often the answer changes when regenerated from before a step than after it."""
    if "steps" not in tables or "interventions" not in tables:
        return pd.DataFrame()
    draws = _prefills(tables, "resample").dropna(subset=["step", "changed"])
    shares = draws.astype({"step": int, "changed": float}).groupby(_STEP)["changed"].mean()
    rows = _placed_steps(tables).join(shares, on=_STEP)
    before = rows.pop("changed")
    return rows.assign(resample_importance=before - before.groupby(rows["problem_id"]).shift(-1))


def formation(tables: Tables) -> pd.DataFrame:
    """Layers in the logit lens. Their means leave out what never forms, so shares go with them."""
    if "formation" not in tables:
        return pd.DataFrame()
    rows = tables.read("formation", lens=["logit"], target=["written", "decoy"])
    written, answer = rows["target"] == "written", rows["step"].isna()
    found = rows[_STEP].copy()
    groups = {"value": written & ~answer, "answer": written & answer, "decoy": ~written & ~answer}
    for name, belongs in groups.items():
        for column in ("layer_top1", "layer_top10", "first_top10"):
            found[f"{name}_{column}"] = rows[column].where(belongs)
        for k in (1, 10):
            formed = rows[f"layer_top{k}"].notna().astype("boolean")
            found[f"{name}_formed_top{k}"] = formed.where(belongs)
    if "steps" not in tables:
        return found
    return found.merge(_placed_steps(tables).astype({"step": "Int64"}), how="left", on=_STEP)


def early_answers(tables: Tables) -> pd.DataFrame:
    """Whether the final answer is already the top choice when the cue follows an earlier step."""
    ranks = by_layer(tables, "answer_lens", "rank", lens=["logit"], target=["written"])
    if ranks.empty or "steps" not in tables:
        return pd.DataFrame()
    known = (ranks.iloc[:, -1].dropna() == 0).astype("boolean").rename("answer_known_early")
    return steps_before_answer(tables).join(known, on=_STEP)


def steps_before_answer(tables: Tables) -> pd.DataFrame:
    """Earlier steps, but not those with the answer's value: copying is not knowing ahead."""
    rows = _placed_steps(tables, "written")
    answer = rows["problem_id"].map(responses(tables, "first_answer")["first_answer"])
    same = parse_numbers(rows.pop("written")) == parse_numbers(answer)
    return rows[(rows["position"] != "last") & ~same]


def attention_drop(tables: Tables) -> pd.DataFrame:
    if "verdicts" not in tables:
        return pd.DataFrame()
    rows = tables.read("verdicts", ["problem_id", "attention_drop", "attention_drop_shuffled"])
    excess = rows["attention_drop"] - rows["attention_drop_shuffled"]
    return rows.assign(attention_drop_excess=excess)


MEASURES: list[Callable[[Tables], pd.DataFrame]] = [
    answers,
    execution,
    steps,
    step_prefills,
    trace_prefills,
    resampling,
    formation,
    early_answers,
    attention_drop,
    operand_attention,
]


def _placed_steps(tables: Tables, *columns: str) -> pd.DataFrame:
    """Written steps in the order of the text, with `live` and `position` (last or earlier)."""
    rows = written_steps(tables, "live", *columns).sort_values(["problem_id", "place"])
    position = np.where(rows["place"] == rows["count"], "last", "earlier")
    return rows[[*_STEP, "live", *columns]].assign(position=position)


def _prefills(tables: Tables, *kinds: str) -> pd.DataFrame:
    flags = ["changed", "copied", "predicted_change", "follows_executor"]
    columns = [*_STEP, "kind", "error", "logprob_change", *flags]
    rows = tables.read("interventions", columns, kind=kinds)
    types = dict.fromkeys(flags, "boolean") | {"step": "Int64", "logprob_change": "float"}
    return rows[rows["error"].isna()].astype(types)
