"""Each derived table in plain sentences, with n, the interval and the baseline."""

from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

_QUERIES = {
    "step": "all of a step's tokens (which restate its operands)",
    "before_values": "the tokens that name a step's operands but not their values",
    "before_names": "the tokens before any operand is named",
}
_METHODS = {
    "best_head": "in the best head",
    "top_heads": "averaged over the top heads",
    "sparse": "in a sparse model over heads",
}
_TARGETS = {
    "true_value": "a step's true value",
    "written_value": "a step's written value",
    "steps_remaining": "the number of steps left",
    "wrong": "that a step is wrong",
    "step_1_value": "step 1's value on an answer-only prompt",
    "step_2_value": "step 2's value on an answer-only prompt",
    "step_3_value": "step 3's value on an answer-only prompt",
    "final_value": "the result on an answer-only prompt",
}
_CONTROLS = {
    "shuffled": "shuffled labels",
    "random": "a random model",
    "position": "position",
    "entropy": "entropy",
}
_BASELINES = {
    "position": "length and look-back",
    "stop_logprob": "its own chance of stopping",
    "confidence": "its output probabilities so far",
    "no_internals": "length, look-back and output probabilities together",
}
_SPANS = {
    "input": "the inputs",
    "operand_step": "the step that wrote the operand",
    "other_step": "another step",
}
_RATE, _FINE_RATE, _NUMBER = "z.0%", "z.1%", "z.2f"


def _rows(table: pd.DataFrame, **where: object) -> pd.DataFrame:
    """The estimated rows that match."""
    for column, value in where.items():
        table = table[table[column].isin([value])]
    return table[table["estimate"].notna()]


def _first(table: pd.DataFrame, **where: object) -> Any:
    """The first such row, or None."""
    return next(_rows(table, **where).itertuples(), None)


def _figure(value: float, style: str = _NUMBER) -> str:
    return "not estimable" if pd.isna(value) else format(value, style)


def _estimate(row: Any, unit: str, style: str = _NUMBER) -> str:
    interval = (
        "no interval" if pd.isna(row.low) else f"95% CI {row.low:{style}} to {row.high:{style}}"
    )
    size = f"{row.n:,} {unit}" + (f" in {row.problems:,} problems" if row.n != row.problems else "")
    return f"{row.estimate:{style}} ({interval}; n = {size})"


def _difference(row: Any, name: str = "gain", style: str = _NUMBER) -> str:
    value, low, high = (getattr(row, name + end) for end in ("", "_low", "_high"))
    if pd.isna(low):
        return "the difference is not estimable"
    verdict = "a difference of" if low > 0 or high < 0 else "no clear difference:"
    return f"{verdict} {value:+{style}}, CI {low:+{style}} to {high:+{style}}"


def _against(row: Any, baseline: str, style: str = _NUMBER) -> str:
    return (
        f"against {_figure(row.baseline, style)} for {baseline} ({_difference(row, style=style)})"
    )


def _missing(subject: str, table: pd.DataFrame) -> Iterator[str]:
    """Why the table's headline, or else all of it, has no estimate."""
    if "headline" in table and table["headline"].any():
        table = table[table["headline"]]
    if table["estimate"].isna().all():
        yield f"{subject} is not estimable: {table['reason'].iloc[0]}."


def _probes(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("Probe accuracy", table)
    for target, what in _TARGETS.items():
        metric, style = ("auroc", _NUMBER) if target == "wrong" else ("accuracy", _RATE)
        rows = _rows(table, target=target).sort_values("dev_score", ascending=False, kind="stable")
        # Once a value is written, reading it back shows nothing about computing it.
        if target.endswith("_value") and len(unwritten := _rows(rows, role="before_value")):
            rows = unwritten
        if not (best := _first(rows, metric=metric, probe="trained")):
            continue
        scores = _rows(rows, role=best.role, metric=metric)
        controls = {name: _first(scores, probe=probe) for probe, name in _CONTROLS.items()}
        controls["the embedding"] = _first(scores, probe="trained", layer=-1)
        listed = [f"{name} {row.estimate:{style}}" for name, row in controls.items() if row]
        same = _rows(rows, role=best.role, probe="trained", layer=best.layer)
        chance = "chance" if metric == "auroc" else "the commonest label"
        unit = "prompts" if best.prompt == "answer_only" else "steps"
        text = (
            f"A probe at layer {best.layer} ({best.role.replace('_', ' ')} token) reads {what} "
            f"with {'AUROC' if metric == 'auroc' else 'accuracy'} {_estimate(best, unit, style)}, "
            f"{_against(best, chance, style)}. Controls: {', '.join(listed)}."
        )
        if metric == "auroc" and (row := _first(same, metric="accuracy")):
            text += (
                f" Its accuracy is {row.estimate:.0%}, and the majority rate {row.baseline:.0%}."
            )
        if row := _first(same, metric="accuracy_when_wrong"):
            text += (
                f" On wrongly written steps it is {_estimate(row, unit, _RATE)}, "
                f"{_against(row, 'the commonest label', _RATE)}."
            )
        yield text


def _knockout(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("The effect of attention knockout", table)
    cases = {
        ("operands", "all"): "to its operands' steps",
        ("operands", "top"): "to its operands' steps in the top heads only",
        ("operands", "random"): "to its operands' steps in random heads",
        ("other_step", "all"): "to an earlier step that it does not use",
        ("instruction", "all"): "to its instruction",
        ("none", "all"): "to an empty span (the control)",
    }
    parts = [
        f"{what} by {_estimate(row, 'knockouts')}"
        for (span, head_set), what in cases.items()
        if (row := _first(table, span=span, band="all", head_set=head_set))
    ]
    if parts:
        yield f"A step's log-probability changes, in nats, without attention {'; '.join(parts)}."


def _patching(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("The effect of patching", table)
    for span, rows in _rows(table, kind="counterfactual").groupby("span"):
        first, last = (
            _first(rows, layer=rows["layer"].min()),
            _first(rows, layer=rows["layer"].max()),
        )
        control = _rows(table, kind="identity")["estimate"].abs().max()
        yield (
            f"Patching {_SPANS[span]} carries {_estimate(first, 'patches', _RATE)} of a changed "
            f"input's effect at layer {first.layer}, and {_estimate(last, 'patches', _RATE)} at "
            f"layer {last.layer}; the identity patch's largest share is {_figure(control, _RATE)}."
        )


def _graph(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("Recovering the dependency graph from attention", table)
    overall = _rows(table, subset="all").sort_values(["headline", "dev_score"], ascending=False)
    for row in overall.drop_duplicates(["evidence", "query"]).itertuples():
        source = "Attention knockout" if row.evidence == "knockout" else "Editing a value"
        if row.evidence == "attention":
            source = f"Attention from {_QUERIES[row.query]}, {_METHODS[row.method]},"
        yield (
            f"{source} tells true operands from other earlier steps with AUROC "
            f"{_estimate(row, 'edges')}, {_against(row, 'recency')}."
        )


def _graph_cause(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("The effect of knocking out the operand heads", table)
    if top := _first(table, condition="top_heads"):
        controls = [
            f"{row.estimate:.1%} {what} ({_difference(row, 'excess', _FINE_RATE)})"
            for name, what in (
                ("random_heads", "with random heads knocked out"),
                ("original", "originally"),
            )
            if (row := _first(table, condition=name))
        ]
        yield (
            "With the top operand heads knocked out, the rate of wrong operands is "
            f"{_estimate(top, 'written steps', _FINE_RATE)}, against "
            f"{' and '.join(controls) or 'controls that wrote no step'}."
        )


def _prediction(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("Predicting necessity from one forward pass", table)
    for row in _rows(table).itertuples():
        test = "editing" if row.outcome == "edit_score" else "deleting"
        yield (
            f"On unseen {row.unseen}, one forward pass predicts the effect of {test} a step with "
            f"Spearman {_estimate(row, 'steps')}, {_against(row, 'position alone')} and "
            f"{_figure(row.text_baseline)} for position and the text, with no internal signal "
            f"({_difference(row, 'text_gain')})."
        )


def _warning(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("Early warning two steps before the stop", table)
    for row in _rows(table, chosen=True).itertuples():
        count = row.horizon.split()[0]
        when = f"{count} step{'s' * (count != '1')} before the stop"
        signals = row.method if row.signal == "combined" else row.signal
        yield (
            f"{'At the end of the prompt' if row.horizon == 'prompt' else when}, under-execution "
            f"is predicted from {signals} with AUROC {_estimate(row, 'boundaries')}, "
            f"{_against(row, _BASELINES[row.baseline_method])}. "
            f"{row.positives} of these runs under-executed."
        )


def _hazard(table: pd.DataFrame) -> Iterator[str]:
    pooled = table[table["step"].isna()]
    places = {True: "where a worked example ended", False: "where no worked example ended"}
    for one_left, left in ((True, "one step"), (False, "several steps")):
        rates = [
            f"{_estimate(row, 'boundaries', _FINE_RATE)} of the boundaries {place}"
            for flag, place in places.items()
            if (row := _first(pooled, one_left=one_left, example_length=flag))
        ]
        if rates:
            yield f"With {left} left, the model stops at {', and at '.join(rates)}."


def _repair(table: pd.DataFrame) -> Iterator[str]:
    yield from _missing("The share of runs that steering repairs", table)
    for condition, name in (("steer", "Steering"), ("forbid", "Forbidding an early answer")):
        if row := _first(table, condition=condition, measure="repaired"):
            yield (
                f"{name} brings {_estimate(row, 'runs', _RATE)} of under-executed runs to exact "
                f"execution, {_against(row, 'a random direction', _RATE)}."
            )
        effects = [
            f"{what} goes from {row.original:.0%} to {_estimate(row, 'runs', _RATE)}, with "
            f"{_difference(row, 'change', _RATE)}"
            for measure, what in (("under", "under-execution"), ("correct", "accuracy"))
            if (row := _first(table, condition=condition, measure=measure))
        ]
        if row := _first(table, condition=condition, measure="broke_execution"):
            effects.append(f"{_estimate(row, 'runs', _RATE)} of exact runs are exact no longer")
        if effects:
            yield f"After {name.lower()}, {'; '.join(effects)}."


WRITERS: dict[str, Callable[[pd.DataFrame], Iterator[str]]] = {
    "graph_scores": _graph,
    "graph_cause": _graph_cause,
    "prediction_scores": _prediction,
    "warning_scores": _warning,
    "stop_hazard": _hazard,
    "repair_effects": _repair,
    "probe_scores": _probes,
    "knockout_effects": _knockout,
    "patching_effects": _patching,
}
