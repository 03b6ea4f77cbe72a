"""A draft stops where guesses have gone wrong, and only where they have."""

from types import SimpleNamespace

from interp.model.engine.acceptance import AcceptanceRates


class Letters:
    """A row whose tokens are characters."""

    tokenizer = SimpleNamespace(decode=lambda ids: "".join(map(chr, ids)))

    def __init__(self, text):
        self.ids = spelled(text)


def spelled(text):
    return list(map(ord, text))


def taught(wrong):
    rates = AcceptanceRates(prior=0.95)
    for _ in range(10):
        rates.record(Letters("x\n"), spelled("S3 = S1 = 7\n"), spelled(wrong))
    return rates


def test_a_draft_ends_just_before_the_place_that_is_usually_wrong():
    draft = spelled("S9 = S8 = 5\n")
    assert taught("S3 = S2 = 7\n").worthwhile(Letters("y\n"), draft, 4) == len("S9 = S")
    assert taught("S3 = S1 = 8\n").worthwhile(Letters("y\n"), draft, 4) == len("S9 = S8 = ")
    assert taught("S3 = S1 = 7\n").worthwhile(Letters("y\n"), draft, 4) == len(draft)


def test_dearer_passes_get_longer_drafts():
    draft, row = spelled("S9 = S8 = 5\n" * 9), Letters("y\n")
    lengths = [
        AcceptanceRates(prior=0.95).worthwhile(row, draft, overhead) for overhead in (2, 20, 500)
    ]
    assert lengths == sorted(set(lengths))
