"""Which operation a model is likely to write next, once it has left the procedure.

On a long procedure a small model stops reading the prompt, and repeats a pattern of its own.
"""

from collections.abc import Callable, Mapping, Sequence

#: The texts in a step's slots, by role.
Slots = Mapping[str, str]
#: A guess at one slot, from what is due in it and what the step before had there.
Habit = Callable[[str, str], str]

_FOR_NAMES: tuple[Habit, ...] = (
    lambda due, _: due,
    lambda _, last: str(int(last) + 1),
    lambda _, last: last,
)
_FOR_SYMBOLS: tuple[Habit, ...] = (
    lambda due, _: due,
    lambda _, last: last,
    lambda due, last: {"+": "-", "-": "+"}.get(last, due),
)
_HABITS = {"left": _FOR_NAMES, "symbol": _FOR_SYMBOLS, "right": _FOR_NAMES}
REMEMBERED_STEPS, _FADING = 9, 0.75


def best_habits(written: Sequence[Slots], due: Sequence[Slots]) -> dict[str, Habit]:
    """For each role, the habit that best explains the latest steps. Ties go to the procedure."""

    def merit(role: str, habit: Habit) -> float:
        return sum(
            _FADING ** (len(written) - place)
            for place in range(1, len(written))
            if habit(due[place][role], written[place - 1][role]) == written[place][role]
        )

    return {
        role: max(habits, key=lambda habit: merit(role, habit))
        for role, habits in _HABITS.items()
        if written and all(role in slots for slots in written)
    }
