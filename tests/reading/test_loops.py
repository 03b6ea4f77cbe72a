import random

import pytest

from interp.reading.loops import continue_loop


@pytest.mark.parametrize("seed", range(20))
def test_a_loop_is_continued_from_any_point(seed):
    rng = random.Random(seed)
    period = rng.randint(1, 4)
    moves = [(word, rng.randint(-50, 50), rng.randint(-9, 9)) for word in "abcd"[:period]]
    lines = [
        f"S{turn * period + index} {word} = {start + turn * step}\n"
        for turn in range(9)
        for index, (word, start, step) in enumerate(moves)
    ]
    text = "Here goes.\n" + "".join(lines)
    for cut in range(len(text) - len("".join(lines[-4 * period :])), text.index(lines[-3])):
        guess = continue_loop(text[:cut])
        assert guess and text[cut:].startswith(guess)


@pytest.mark.parametrize("text", ["", "\n" * 9, "a 1\nb 2\nc 3\n", "1\n2\n3\nSo", "1\n2\n4\n"])
def test_other_text_gets_no_guess(text):
    assert continue_loop(text) == ""


def test_any_text_is_taken():
    rng = random.Random(0)
    pieces = ["\n", "\n", "-", "0", "9" * 5000, "²", "٣", "a", " "]
    for _ in range(300):
        assert isinstance(continue_loop("".join(rng.choices(pieces, k=rng.randint(0, 6))) * 3), str)
