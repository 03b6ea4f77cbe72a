"""Random questions about boxes, with an exact number of steps."""

import random
from string import ascii_uppercase

from interp.families.boxes.story import NOTHING, Story

# Short and common, so that most tokenizers give each a single token.
_THINGS = """apple ball bell book bottle brick brush camera candle chain clock coat coin cup doll
    drum egg fan flag fork glass hammer hat key knife lamp leaf lemon map mirror nail pen phone pipe
    plate ring rock rope shell shirt shoe soap spoon stamp ticket toy watch wheel"""
THINGS = tuple(_THINGS.split())
MAX_BOXES = len(ascii_uppercase) - 1


def sample_question(rng: random.Random, steps: int, boxes: int) -> str:
    """A question in which `boxes` boxes hold things and one more is empty.

    It asks about a box whose thing has changed places more than once, where there is one. The
    steps of all other things are dead, and the last step is live only by chance.
    """
    names = [f"box {letter}" for letter in ascii_uppercase[: boxes + 1]]
    things = [*rng.sample(THINGS, boxes), NOTHING]
    rng.shuffle(things)
    story = Story()
    for name, thing in zip(names, things, strict=True):
        story.begin(name, thing)
    lines = [
        " ".join(
            f"Box {name[4:]} {'is empty' if thing == NOTHING else f'holds the {thing}'}."
            for name, thing in story.start.items()
        )
    ]
    while room := steps - len(story.changes):
        lines.append(f"{len(lines)}. {_act(story, rng, may_swap=room > 1)}")
    moves = {name: _moves(story, name) for name in names}
    enough = min(2, max(moves.values()))
    asked = rng.choice([name for name in names if moves[name] >= enough])
    return "\n".join([*lines, f"What is in {asked}?"])


def _act(story: Story, rng: random.Random, may_swap: bool) -> str:
    """Do one thing to the boxes, and say what."""
    full = [name for name in story.now if story.held_by(name) != NOTHING]
    (empty,) = set(story.now) - set(full)
    kind = rng.choices(("swap", "move", "put"), (2 * may_swap, 3, 1))[0]
    box, other = rng.sample(full, 2)
    if kind == "swap":
        story.swap(box, other, (0, 0))
        return f"Swap {box} and {other}."
    if kind == "move":
        story.move(box, empty, (0, 0))
        return f"Move the contents of {box} to {empty}."
    used = {*story.start.values(), *(change.thing for change in story.changes)}
    # A very long story runs out of new things, and takes one that is in no box now.
    absent = [thing for thing in THINGS if thing not in map(story.held_by, full)]
    thing = rng.choice([thing for thing in absent if thing not in used] or absent)
    story.put(thing, box, (0, 0))
    return f"Replace the contents of {box} with the {thing}."


def _moves(story: Story, holder: str) -> int:
    """The number of steps that brought a holder's thing there."""
    origins = {change.name: change.origin for change in story.changes}
    count, origin = 0, story.now[holder][1]
    while origin in origins:
        count, origin = count + 1, origins[origin]
    return count
