"""The control for any claim about a set of heads."""

import random
from collections import Counter
from collections.abc import Sequence

from interp.model.engine.observation import Head


def matched_random_heads(chosen: Sequence[Head], heads: int, rng: random.Random) -> list[Head]:
    """As many other heads from the same layers, as far as those layers have them."""
    drawn = []
    for layer, count in Counter(layer for layer, _ in chosen).items():
        others = [(layer, head) for head in range(heads) if (layer, head) not in chosen]
        drawn += rng.sample(others, min(count, len(others)))
    return drawn
