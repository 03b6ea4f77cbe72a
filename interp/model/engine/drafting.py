"""Draft and verify: guess the next tokens, and keep those that the model would have chosen."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from interp.model.engine.acceptance import AcceptanceRates
from interp.model.engine.admission import Admission
from interp.model.engine.decoding import NO_TOKEN, Generation, choose
from interp.model.engine.packed import Entry, PackedModel

_MAX_DRAFT = 64
# What a row costs in each pass before any token, for its drafter and its keys, in tokens.
_ROW_COST = 2.5


def look_up(ids: Sequence[int], length: int) -> list[int]:
    """What followed the last time that the most recent few tokens occurred."""
    if not length:
        return []
    text = "".join(map(chr, ids[-4096:]))
    for size in (6, 3, 2):
        if (start := text.rfind(text[-size:], 0, -1)) >= 0:
            return [ord(token) for token in text[start + size : start + size + length]]
    return []


def decode_with_drafts(model: PackedModel, rows: Sequence[Generation]) -> None:
    """Finish every row."""
    # Drafts of unequal lengths would each need their own call of a hybrid's recurrent layers.
    longest = 0 if model.recurrence.mixers else _MAX_DRAFT
    given, looked_up = AcceptanceRates(prior=0.95), AcceptanceRates(prior=0.67)
    admission, waiting = Admission(), [(row, Entry(row.ids)) for row in rows]
    while waiting := [pair for pair in waiting if pair[0].completion is None]:
        batch = waiting[: admission.count([row for row, _ in waiting], model.pool.capacity)]
        overhead = model.budget.forward_cost / len(batch) + _ROW_COST
        drafts = []
        for row, entry in batch:
            left = row.limit - len(row.ids)
            most = min(longest, left - 1) * row.request.speculate
            guess = row.request.draft(row.text) if row.request.draft and longest else ""
            source = given if guess else looked_up
            draft = row.tokenizer.following(row.ids, guess) if guess else look_up(row.ids, most)
            drafts.append((draft, source))
            entry.ids = row.ids + draft[: source.worthwhile(row, draft[:most], overhead)]
            # A prefill leaves the budget whole, though much of the response is written.
            entry.room = left // 2 if row.request.prefill else left
            entry.taps = row.taps(entry.ids)
        entries = [entry for _, entry in waiting]
        batch = batch[: model.compute(entries[: len(batch)], paused=entries[len(batch) :])]

        rejected, spared = [], []
        for (row, entry), (draft, source), tokens in zip(
            batch, drafts, _next_tokens(model, batch), strict=False
        ):
            # The first draft after a prefill is often the original answer, which is scored next.
            expected = bool(row.request.prefill) and len(row.ids) == row.start
            source.record(row, draft, tokens)
            drafted, right = len(tokens) - 1, 0
            for token, guessed in zip(tokens, [*draft[:drafted], None], strict=True):
                row.accept(token)
                if token != guessed or row.completion:
                    break
                right += 1
            model.usage.update(drafted_tokens=drafted, wasted_tokens=drafted - right)
            kept = len(entry.slots) - drafted + right
            if expected:
                spared.append(entry.slots)
            else:
                rejected.append(entry.slots[max(kept, entry.first_new) :])
            entry.slots = entry.slots[:kept]
            if row.completion:
                admission.finished(row)
                if not row.request.prefill and not entry.taps:
                    model.favoured.append(entry.slots)
        model.pool.take_back(rejected, [*spared, *(entry.slots for _, entry in batch)])
    model.pool.drop_variants()


def _next_tokens(model: PackedModel, batch: Sequence[tuple[Generation, Entry]]) -> list[list[int]]:
    """The model's choice after each row's last token and after each of its drafted ones."""
    places = [range(len(row.ids) - 1, len(entry.ids)) for row, entry in batch]
    draws = [
        row.draw(ahead)
        for (row, _), positions in zip(batch, places, strict=True)
        for ahead in range(len(positions))
    ]
    slots = [entry.slots[len(row.ids) - 1 :] for row, entry in batch]
    states = model.states_at(np.concatenate(slots))
    size = model.anatomy.rows_per_readout
    chosen = [
        choose(model.anatomy.logits(states[first : first + size]), draws[first : first + size])
        for first in range(0, len(states), size)
    ]
    tokens, by_row = iter(model.fetch(torch.cat(chosen))), []
    for (_, entry), positions in zip(batch, places, strict=True):
        sound = model.sound(entry)
        pairs = zip(positions, islice(tokens, len(positions)), strict=True)
        by_row.append([token if position < sound else NO_TOKEN for position, token in pairs])
    return by_row
