"""What one forward pass over a response says about each of its steps.

Every function gives frames indexed by `problem_id, step`. None reads a prefill's result.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from interp.analyses.circuits.edges import rank_heads, read_preferred_edges
from interp.stats.intervals import NotEstimable, parse_numbers, same_values
from interp.stats.layers import band_means, by_layer
from interp.stats.responses import STEP, given_values, responses
from interp.stats.tables import Tables

_SPANS = ["instruction", "operands", "other_steps", "own_step", "prompt", "sink"]


def position_features(steps: pd.DataFrame) -> pd.DataFrame:
    """The baseline: what is known of a written step without looking inside the model."""
    last = steps.groupby("problem_id")["step"].transform("max")
    return steps[["step", "num_steps", "look_back"]].assign(
        written=last,
        relative=steps["step"] / last,
        from_end=last - steps["step"],
        is_last=steps["step"] == last,
        span=steps["end"] - steps["start"],
    )


def text_features(tables: Tables, steps: pd.DataFrame) -> pd.DataFrame:
    """What else the text gives. A long answer has far to fall, and one seen before has not.

    Nothing here knows the true graph, which a predictor is there to do without.
    """
    answers = responses(tables, "first_answer")["first_answer"]
    texts = steps[["written"]].assign(answer=steps["problem_id"].map(answers))
    same = pd.Series(same_values(texts["written"], texts["answer"]), steps.index, int)
    holds = same.loc[steps.sort_values(STEP).index].groupby(steps["problem_id"])
    given = given_values(tables)
    in_prompt = pd.Series(same_values(given, answers.reindex(given.index)), given.index, int)
    features = [
        texts.apply(lambda text: text.astype("string").str.len()),
        np.log1p(texts.apply(parse_numbers).abs()),
        same,
        steps["problem_id"].map(in_prompt.groupby(level=0).sum()),
        holds.cumsum() - same,
        holds.transform("sum") - holds.cumsum(),
    ]
    return pd.concat(features, axis=1, ignore_index=True).add_prefix("text_")


def signal_features(tables: Tables) -> pd.DataFrame:
    """The columns of every signal that the run measured."""
    readers = {
        "lens": _lens,
        "answer_lens": _answer_lens,
        "answer_attention": _answer_attention,
        "step_attention": _step_attention,
        "head_attention": _head_attention,
        "edge_attention": _operand_heads,
        "confidence": _confidence,
    }
    frames = [frame for name, read in readers.items() if name in tables for frame in read(tables)]
    if not frames:
        raise NotEstimable("the run has no lens, attention or confidence rows")
    return pd.concat(frames, axis=1, ignore_index=True).add_prefix("signal_")


def _log(masses: pd.DataFrame) -> pd.DataFrame:
    return np.log(masses.astype(float) + 1e-6)


def _in_bands(layers: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """A column for each band of layers, and one for the last layer."""
    if not layers.empty:
        yield pd.DataFrame(band_means(layers) | {"last": layers.iloc[:, -1]}).rename_axis(STEP)


def _lens(tables: Tables) -> Iterator[pd.DataFrame]:
    for target in ("written", "expected"):
        yield from _in_bands(by_layer(tables, "lens", "logprob", lens=["logit"], target=[target]))


def _answer_lens(tables: Tables) -> Iterator[pd.DataFrame]:
    """The lens before the final answer, for each of the response's steps alike."""
    steps = tables.read("steps", STEP)
    for target in ("written", "decoy"):
        layers = by_layer(
            tables, "answer_lens", "logprob", step=[None], lens=["logit"], target=[target]
        )
        for bands in _in_bands(layers):
            yield steps.join(bands.droplevel("step"), on="problem_id").set_index(STEP)


def _answer_attention(tables: Tables) -> Iterator[pd.DataFrame]:
    for masses in map(_log, _in_bands(by_layer(tables, "answer_attention", "mass"))):
        yield masses
        yield masses - masses.groupby("problem_id").transform("max")


def _step_attention(tables: Tables) -> Iterator[pd.DataFrame]:
    """The attention that a step receives: from all later steps, and from the next."""
    masses = by_layer(tables, "step_attention", "mass", [*STEP, "source"])
    if not masses.empty:
        reader, source = (masses.index.get_level_values(name) for name in ("step", "source"))
        for readers in (masses, masses[reader == source + 1]):
            yield from map(_log, _in_bands(readers.groupby(["problem_id", "source"]).mean()))


def _head_attention(tables: Tables) -> Iterator[pd.DataFrame]:
    """Where a step looks, as a mean over heads."""
    for span in _SPANS:
        yield from _in_bands(by_layer(tables, "head_attention", span, query=["step"]))


def _operand_heads(tables: Tables) -> Iterator[pd.DataFrame]:
    """The graph that the best operand heads draw: is a step read, and does it lead to the last?"""
    try:
        edges, masses = read_preferred_edges(tables)
    except NotEstimable:
        return
    edges["mass"] = masses[:, rank_heads(tables, edges, masses).index[:5]].mean(1)
    edges["share"] = (edges["mass"] / edges.groupby(STEP)["mass"].transform("max")).fillna(0)
    read = edges.groupby(["problem_id", "source"])[["mass", "share"]].agg(["max", "sum"])
    yield read.rename_axis(STEP)

    last = edges.groupby("problem_id")["step"].max()
    strongest_path = dict.fromkeys(last.items(), 1.0)
    for edge in edges.sort_values("step", ascending=False).itertuples():
        through = edge.share * strongest_path.get((edge.problem_id, edge.step), 0.0)
        source = (edge.problem_id, edge.source)
        strongest_path[source] = max(through, strongest_path.get(source, 0.0))
    yield pd.Series(strongest_path).rename_axis(STEP).to_frame()


def _confidence(tables: Tables) -> Iterator[pd.DataFrame]:
    yield tables.read("confidence").set_index(STEP)
