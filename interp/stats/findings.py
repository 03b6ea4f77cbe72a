"""A run's results as plain sentences, each with its n and 95% interval."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from interp.stats.estimates import Estimate, Rates, counted
from interp.stats.measures import ERROR_KINDS, UNDER_CAUSES
from interp.stats.outcomes import NECESSITY, STOPPING
from interp.stats.signals import SIGNALS
from interp.stats.tables import Tables

_LAYER = "{:.1f}"
_CORRELATION = "{:+.2f}"
_CAUSES = {
    "stopped_early": "by stopping early",
    "skipped": "by skipping steps",
    "no_trace": "by writing no steps",
    "looped": "by looping",
}
_ERRORS = {
    "skipped": "a skipped step",
    "ended_early": "ending early",
    "operands_swapped": "swapped operands",
    "wrong_operation": "a wrong operation",
    "wrong_operand": "a wrong operand",
    "arithmetic": "an arithmetic slip",
}
_OUTCOMES = {
    "necessary": "whether deleting the step changes the answer",
    "delete_score": "how much deleting the step lowers the answer's probability",
    "edit_changed": "whether editing the step changes the answer",
    "edit_score": "how much editing the step lowers the answer's probability",
    "under_execution": "whether the response under-executes",
    "stops_here": "whether the model stops there",
}
_UNITS = {"step": "steps", "problem": "responses", "boundary": "step ends"}


def findings(tables: Tables, rates: Rates) -> list[dict[str, Any]]:
    """Sentences in reading order. The first on each topic is its `lead`."""
    asked_for_steps = tables.info.get("study", {}).get("trace", True)
    topics = [
        ("execution", _accuracy(rates)),
        ("execution", _execution(rates) if asked_for_steps else ()),
        ("necessity", _verdict(rates, "interventions" in tables)),
        ("necessity", _copying(rates)),
        ("necessity", _edits(rates)),
        ("lens", _lens(rates, (tables.info.get("model") or {}).get("layers"))),
        ("attention", _attention(rates)),
        ("associations", _associations(tables)),
    ]
    return [
        {"section": section, "text": text, "lead": place == 0}
        for section, texts in topics
        for place, text in enumerate(texts)
    ]


def _accuracy(rates: Rates) -> Iterator[str]:
    if not (accuracy := rates.get("accuracy")):
        yield "Accuracy is not estimable: no response could be scored (n = 0)."
        return
    text = f"The first answer was right in {accuracy.text('responses')}"
    if finite := rates.get("accuracy", subset="finite"):
        text += f"; where the true result is finite, in {finite.text('responses')}"
    if sampled := rates.get("accuracy", "decoding", "sampled"):
        text += f"; with sampling in place of greedy decoding, in {sampled.text('samples')}"
    if gain := rates.get("gain"):
        points = Estimate(100 * gain.estimate, 100 * gain.low, 100 * gain.high, gain.n)
        effect = _direction(gain, "helped", "hurt", "made no clear difference")
        text += f"; against answering directly, writing steps {effect}, with a gain in "
        text += f"percentage points of {points.text('problems', '{:+.0f}')}"
    yield f"{text}."
    if len(lengths := list(rates.levels("accuracy", "num_steps").items())) > 1:
        (few, short), (many, long) = lengths[0], lengths[-1]
        yield (
            f"At length {few} accuracy was {short.text('responses')}, and at length {many} it was "
            f"{long.text('responses')}."
        )


def _execution(rates: Rates) -> Iterator[str]:
    under, cut_off = rates.get("under"), rates.get("cut_off")
    if cut_off and not under and 0 < cut_off.estimate < 1:
        yield f"The token budget cut off {cut_off.text('responses')}."
    if cut_off and not under and cut_off.estimate == 1:
        yield (
            "Under-execution is not estimable: the token budget cut off every response "
            f"(n = {cut_off.n:,})."
        )
    if not under:
        return
    text = f"The model left steps unexecuted in {under.text('responses')}"
    if cause := _commonest(rates, "under_cause", UNDER_CAUSES):
        text += f", most often {_CAUSES[cause[0]]}"
    if cut_off and cut_off.n > under.n:
        text += f", not counting {cut_off.n - under.n:,} more that the token budget cut off"
    yield f"{text}."
    if error := _commonest(rates, "first_error", ERROR_KINDS):
        yield f"The commonest first error was {_ERRORS[error[0]]}, in {error[1].text('responses')}."


def _verdict(rates: Rates, prefilled: bool) -> Iterator[str]:
    necessity, sufficiency = rates.get("necessity"), rates.get("sufficiency")
    if not necessity:
        if prefilled:
            yield "Necessity is not estimable: no prefill with a step deleted was answered (n = 0)."
        return
    text = f"Deleting a step changed the answer in {necessity.text('steps')}"
    if sufficiency and (verdict := rates.verdict()):
        text += f" and a step alone gave the answer in {sufficiency.text('steps')}"
        text += f", so the verdict is “{verdict['name']}”"
        if verdict["straddles"]:
            text += ", though an interval straddles a threshold"
    if (noise := rates.get("identity_changed")) and noise.estimate > 0:
        text += f"; with no step removed, the answer changed in {noise.text('responses')}"
    yield f"{text}."


def _copying(rates: Rates) -> Iterator[str]:
    if not (evidence := rates.copying()):
        return
    measure, copied = evidence
    ending = "an unrelated number" if measure == "trailing_copied" else "another step's value"
    yield (
        "Deletion misleads here, because the answer is a copy of the last number: when the steps "
        f"ended on {ending}, the model gave that in {copied.text('prefills')}, so an earlier step "
        "can look unnecessary even when later steps used it."
    )


def _edits(rates: Rates) -> Iterator[str]:
    if not (changed := rates.get("edit_changed")):
        return
    text = (
        "Editing a step's value and letting the model go on changed the answer in "
        f"{changed.text('edits')}"
    )
    if follows := rates.get("edit_follows_executor"):
        text += "; before the last step, it gave the answer that follows from the edit in "
        text += follows.text("edits")
    if needless := rates.get("edit_changed_unpredicted"):
        text += f"; edits that should not matter changed it in {needless.text('edits')}"
    yield f"{text}."


def _lens(rates: Rates, layers: int | None) -> Iterator[str]:
    scale = f", in a model with layers 0 to {layers - 1}" if layers else ""
    for name, subject in {"value": "a step's value", "answer": "the answer"}.items():
        if not (formed := rates.get(f"{name}_formed_top1")):
            continue
        if not (layer := rates.get(f"{name}_layer_top1")):
            yield f"In the logit lens, {subject} ended as the top choice in {formed.text('cases')}."
            continue
        text = (
            f"In the logit lens, {subject} became and stayed the top choice at a mean layer of "
            f"{layer.text(f'{name}s', _LAYER)}{scale}"
        )
        if never := formed.n - layer.n:
            text += f", leaving out {never:,} that never did"
        if name == "value" and (decoy := rates.get("decoy_formed_top10")) and decoy.estimate > 0.5:
            text += (
                "; the top 10 says little here, since a random decoy also ended there in "
                f"{decoy.text('steps')}"
            )
        if name == "answer" and (early := rates.get("answer_known_early")):
            text += "; after an earlier step with another value, it was already on top in "
            text += early.text("steps")
        yield f"{text}."


def _attention(rates: Rates) -> Iterator[str]:
    if drop := rates.get("attention_drop"):
        rose = drop.estimate < 0
        trend = _direction(
            drop, "fell by", "rose by", f"showed no clear {'rise' if rose else 'fall'}, at"
        )
        text = (
            f"From the first third of the layers to the last, the answer's attention to the steps "
            f"{trend} {(-drop if rose else drop).text('responses')}"
        )
        shuffled, excess = rates.get("attention_drop_shuffled"), rates.get("attention_drop_excess")
        if shuffled and excess:
            shuffled, excess = (-shuffled, -excess) if rose else (shuffled, excess)
            side = _direction(excess, "more than", "less than", "not clearly different from")
            text += f", {side} the {shuffled.text('responses')} with the steps shuffled"
        yield f"{text}."
    for name, mass in rates.levels("operand_attention", "head").items():
        layer, head = name.split(".")
        yield (
            f"Head {head} of layer {layer}, chosen on other problems, put "
            f"{mass.text('steps')} of a step's attention on the steps that hold its operands."
        )


def _associations(tables: Tables) -> Iterator[str]:
    if "associations" not in tables:
        return
    table = tables.read("associations")
    for topic, names in {"step necessity": NECESSITY, "under-execution": STOPPING}.items():
        rows = table[table["outcome"].isin(names)]
        if rows.empty:
            continue
        tested = rows.dropna(subset="q").sort_values(["q", "p"])
        if tested.empty:
            widest = rows.sort_values("problems", kind="stable", ascending=False).iloc[0]
            yield (
                f"The link between internal signals and {topic} is not estimable: "
                f"{widest['reason']} (n = {counted(widest['n'], _UNITS[widest['level']])})."
            )
            continue
        found, best = (tested["q"] < 0.05).sum(), tested.iloc[0]
        whole = set(tested["level"]) == {"problem"}
        baseline = "length and look-back" if whole else "position, length, look-back and span size"
        left_out = len(rows) - len(tested)
        yield (
            f"{found or 'None'} of {len(tested)} tests linked an internal signal to {topic} beyond "
            f"{baseline}, after correcting for the number tried"
            f"{f' ({left_out} more were not estimable)' if left_out else ''}; "
            f"the {'clearest' if found else 'closest, which may be chance,'} was {_link(best)}."
        )


def _link(row: pd.Series) -> str:
    signal = next(signal for signal in SIGNALS if row["signal"].startswith(signal.name))
    band = row["signal"].removeprefix(signal.name).lstrip("_")
    place = f" in the {band} layers" if band else ""
    if pd.notna(row["layer"]):
        head = f"head {row['head']} of " if pd.notna(row["head"]) else ""
        place = f" in {head}layer {row['layer']}"
    beyond = Estimate(row["adjusted"], row["adjusted_low"], row["adjusted_high"], row["n"])
    return (
        f"{signal.words}{place} against {_OUTCOMES[row['outcome']]}, with a partial rank "
        f"correlation of {beyond.text(_UNITS[row['level']], _CORRELATION)}"
    )


def _commonest(rates: Rates, column: str, kinds: list[str]) -> tuple[str, Estimate] | None:
    seen = [(kind, e) for kind in kinds if (e := rates.get(f"{column}_{kind}")) and e.estimate > 0]
    return max(seen, key=lambda pair: pair[1].estimate, default=None)


def _direction(difference: Estimate, above: str, below: str, unclear: str) -> str:
    return above if difference.low > 0 else below if difference.high < 0 else unclear
