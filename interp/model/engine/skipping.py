"""Variants of one text are alike below their first hook, so only one goes through those blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from unittest.mock import patch

from torch import nn

from interp.model.engine.pool import Segment
from interp.model.engine.readers import Copier
from interp.model.taps import Tap, layer_of

#: Equal for the variants of one text, and None for a segment that has to pass every block.
Text = tuple[int, ...] | None


def by_first_block(
    segments: Sequence[Segment], texts: Sequence[Text], pass_cost: float
) -> Iterator[tuple[int, list[Segment]]]:
    """Groups of segments with the block at which they start. Run each before taking the next.

    The variant whose taps begin highest passes every block, and shows the others their residual
    stream. A group is formed only if it saves `pass_cost`, in tokens times blocks.
    """
    variants = [n for n, text in enumerate(texts) if text]
    first = {n: min(layer_of(s) for tap in segments[n].taps for s in tap.sites) for n in variants}
    leaders = {texts[n]: n for n in sorted(variants, key=first.__getitem__)}
    groups = defaultdict(list)
    for n in variants:
        if n != leaders[texts[n]]:
            groups[first[n]].append(n)
    whole = dict(enumerate(segments))
    readers: dict[tuple[Text, int], Copier] = {}
    for layer, members in list(groups.items()):
        if layer * sum(len(segments[n]) for n in members) <= pass_cost:
            del groups[layer]
            continue
        for n in members:
            positions, leader = whole.pop(n).positions.tolist(), leaders[texts[n]]
            if (texts[n], layer) not in readers:
                readers[texts[n], layer] = Copier([f"blocks.{layer}.hook_resid_pre"], positions)
                whole[leader] = _tapped_first(whole[leader], readers[texts[n], layer].tap)
    yield 0, list(whole.values())
    taps = {key: _writing(reader) for key, reader in readers.items()}
    for layer, members in groups.items():
        yield layer, [_tapped_first(segments[n], taps[texts[n], layer]) for n in members]


def _tapped_first(segment: Segment, tap: Tap) -> Segment:
    return replace(segment, taps=[tap, *segment.taps])


def _writing(reader: Copier) -> Tap:
    read = reader.result(reader.positions[-1] + 1)
    return Tap(reader.sites, reader.positions, lambda site, _, rows: read[site][rows], writes=True)


@contextmanager
def skipped(blocks: Sequence[nn.Module]) -> Iterator[None]:
    """These blocks hand their input on as it is."""
    with ExitStack() as stack:
        for block in blocks:
            stack.enter_context(
                patch.object(block, "forward", lambda hidden_states, *_, **__: hidden_states)
            )
        yield
