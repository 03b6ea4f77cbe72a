"""The tokens of a worked trace, in one shape for every way of writing an equality.

Words take the meaning that their neighbors give them, units and asides are dropped, signs join
their numbers, and a table's values get the names of their columns.
"""

import re
from collections.abc import Iterator
from itertools import groupby, takewhile

from interp.reading.scanning import Token, scan
from interp.reading.vocabulary import NO_NAMES, Vocabulary

__all__ = ["ANSWER_MARK", "LINKS", "NOTHING", "OPERANDS", "VALUES", "Token", "tokenize"]

VALUES = ("number", "literal")
OPERANDS = ("name", "close", *VALUES)
#: Stands where an announced answer was, in a text whose answers are blanked.
ANSWER_MARK = "\f"
LINKS = ("equals", "arrow", "is", "gives")
NOTHING = Token("stop", "", 0, 0)

_JOINING_WORDS = {"and", "by", "from", "to", "with"}
_NAMING_WORDS = {"for", "in", "into", "as"}
# These go on with the sentence, so they are no unit, and an `a` before them is no article.
_CLAUSE_WORDS = {"so", "or", "but", "since", "because", "where", "which", "if", "hence", "has"}
_CLAUSE_WORDS |= _JOINING_WORDS | _NAMING_WORDS
_PREPOSITIONS = {"for", "in", "with", "from"}
_QUALIFYING_WORDS = {"on", "of", "for", "per", "before", "after", "with", "without", "including"}
_AMOUNT_WORDS = {"amount", "total", "value", "cost", "due", "owed", "paid", "count"}
_LONGEST_UNIT, _LONGEST_QUALIFIER = 8, 12
_DIGITS = re.compile(r"[0-9]+")


def tokenize(text: str, vocabulary: Vocabulary = NO_NAMES) -> list[Token]:
    r"""The tokens of the text, in order.

    >>> [token.text for token in tokenize(r"**Pay** is 3 \text{ h} \times -\$1,200 ✓")]
    ['pay', 'is', '3', '*', '-1,200']
    """
    tokens = list(_without_qualifiers(_read_words(list(scan(text, vocabulary)))))
    tokens = _with_signs(list(_without_units(_with_dashes(tokens))))
    return list(_named_by_column(tokens)) if "|" in text else tokens


def _read_words(tokens: list[Token]) -> list[Token]:
    """Words become what their neighbors make them: an operator, a link, or a mere article."""
    read = [NOTHING, NOTHING]
    linked = False
    for token, after in zip(tokens, [*tokens[1:], NOTHING], strict=False):
        if token.text in ("the", "a", "an") and after.kind == "literal":
            continue
        if token.text == "-" and _is_hyphen(read[-1], token, after):
            continue
        if token.kind in ("word", "name"):
            token = _read_word(token, read[-2], read[-1], after, linked)
        if token.kind not in (*OPERANDS, "operator", "open"):
            linked = token.kind in LINKS
        read.append(token)
    return read[2:]


def _is_hyphen(before: Token, dash: Token, after: Token) -> bool:
    """Whether the dash joins words, as in `8-hour` and `man-days`."""
    touches_both = (before.end, dash.end) == (dash.start, after.start)
    return touches_both and before.kind != "name" and after.kind == "word" and len(after.text) > 1


def _read_word(word: Token, earlier: Token, before: Token, after: Token, linked: bool) -> Token:
    between_operands = before.kind in OPERANDS and (
        after.kind in ("name", "open", *VALUES) or after.text == "-"
    )
    if word.text == "x" and (between_operands or (before.kind, after.kind) == ("word", "number")):
        return word._replace(kind="operator", text="*")
    if word.text in ("a", "i") and after.kind == "word" and after.text not in _CLAUSE_WORDS:
        return word._replace(kind="word")
    if word.kind == "name":
        # The name may be a unit here, as in `3 hours × 5` and `km/h`.
        is_subject = after.kind in LINKS and earlier.kind != "operator"
        counts = before.kind == "number" and not is_subject
        is_per = before.text == "/" and earlier.kind == "word" and before.end == word.start
        return word._replace(kind="word") if counts or is_per else word
    if word.text == "negative" and after.kind == "number":
        return word._replace(kind="operator", text="-")
    if word.text == "to" and earlier.text.startswith(("set", "assign")) and between_operands:
        return word._replace(kind="is")
    if word.text in _NAMING_WORDS and before.kind in VALUES and after.kind == "name":
        return word if linked and word.text == "as" else word._replace(kind="arrow")
    if word.text == "with" and before.kind == "name" and earlier.text in ("the", "\n", ""):
        return word  # "the cost with tax" is the cost
    if word.text in _JOINING_WORDS and between_operands and not linked:
        return word._replace(kind="operator")  # "the sum of a and b is 10" is not about b
    return word


def _without_qualifiers(tokens: list[Token]) -> Iterator[Token]:
    """Drop what parts a name from its link: `tax on the price is`, `tax (in dollars):`."""
    index = 0
    while index < len(tokens):
        yield (token := tokens[index])
        index += 1
        if token.kind == "name" and index < len(tokens) and tokens[index].kind in ("word", "open"):
            following = tokens[index : index + _LONGEST_QUALIFIER]
            phrase = list(takewhile(lambda one: one.kind not in (*LINKS, "stop"), following))
            linked = len(phrase) < len(following) and following[len(phrase)].kind in LINKS
            if linked and _is_qualifier(phrase):
                index += len(phrase)


def _is_qualifier(phrase: list[Token]) -> bool:
    kinds = [token.kind for token in phrase]
    if kinds[0] == "open":
        return "word" in kinds and "close" in kinds and kinds.index("close") == len(kinds) - 1
    if phrase[0].text in _QUALIFYING_WORDS:
        return len(phrase) <= 4 and set(kinds) <= {"word", "name"} and kinds.count("name") < 2
    return len(phrase) == 1 and phrase[0].text in _AMOUNT_WORDS


def _with_dashes(tokens: list[Token]) -> list[Token]:
    """In a line such as `Price - $20`, with nothing more worked out, the dash is a colon."""
    padded = [NOTHING, *tokens, NOTHING, NOTHING]
    for index in (index for index, token in enumerate(tokens[:-1]) if token.text == "-" and index):
        before, name, dash, value, *following = padded[index - 1 : index + 5]
        is_word = len(name.text) > 2 and name.text[-1].isalpha()  # `b - 3` may be working
        is_heading = before.kind in ("stop", "marker") and name.kind == "name" and is_word
        is_alone = following[0].kind == "stop" and following[1].kind not in LINKS
        if is_heading and dash.end < value.start and is_alone:
            tokens[index] = dash._replace(kind="arrow", text=":")
    return tokens


def _without_units(tokens: list[Token]) -> Iterator[Token]:
    """Drop the words that would break up a calculation, as in `4 eggs/hen × 6 hens = 24`."""
    padded = [NOTHING, *tokens, NOTHING, NOTHING, NOTHING]
    index = 1
    while index <= len(tokens):
        yield (token := padded[index])
        end = index + 1
        while token.kind == "number" and end - index <= _LONGEST_UNIT:
            if not _is_unit(padded[index:end], *padded[end : end + 3]):
                break
            end += 1
        goes_on = padded[end].kind == "operator" and padded[end + 1].kind != "word"
        worked_out = padded[end].kind in (*LINKS, "close") and padded[index - 1].kind == "operator"
        converted = padded[end].kind == "equals" == padded[index - 1].kind
        index = end if goes_on or worked_out or converted else index + 1


def _is_unit(quantity: list[Token], token: Token, after: Token, next_after: Token) -> bool:
    """Whether `token` goes on with a number's unit, as in `$2/box` and `21 times (Anne)`."""
    if token.kind == "word":
        is_factor = token.start == quantity[0].end and len(token.text) == 1  # as in `7y`
        return not is_factor and token.text not in _CLAUSE_WORDS - _PREPOSITIONS
    if token.text == "*" and token.end - token.start == len("times"):
        following = next_after if after.kind == "open" else after
        return following.kind in ("word", "equals") or following.text in ("*", "/", "+")
    if token.kind == "close":
        return any(earlier.kind == "open" for earlier in quantity)
    return token.text in ("/", "(") and after.kind == "word"


def _with_signs(tokens: list[Token]) -> list[Token]:
    """A `-` or `+` that follows no operand becomes part of the number after it."""
    signed = [NOTHING, NOTHING]
    for token in tokens:
        is_sign = signed[-1].text in ("-", "+") and signed[-2].kind not in OPERANDS
        if token.kind == "number" and is_sign and (sign := signed.pop()).text == "-":
            assert not isinstance(token.value, str)
            token = Token("number", f"-{token.text}", sign.start, token.end, -token.value)
        signed.append(token)
    return signed[2:]


def _named_by_column(tokens: list[Token]) -> Iterator[Token]:
    """Under a table's heading of names, write each value's name before it."""
    heading: dict[int, Token] = {}
    for is_stop, group in groupby(tokens, lambda token: token.kind == "stop"):
        row = list(group)
        cells = _cells(row)
        names = {i: c[0] for i, c in enumerate(cells) if len(c) == 1 and c[0].kind == "name"}
        if is_stop or len(cells) == 1:
            heading = heading if is_stop else {}
            yield from row
        elif len(names) > 1 and all(token.kind not in (*VALUES, "marker") for token in row):
            heading = names
        else:
            bars = [token for token in row if token.kind == "cell"]
            skip = row[0].kind == "cell"
            yield from bars[:skip]
            for column, cell in enumerate(cells):
                if column in heading and cell and cell[-1].kind == "marker":
                    cell = [_as_number(cell[-1])]
                if column in heading and cell and cell[-1].kind in VALUES:
                    yield heading[column]._replace(start=cell[0].start, end=cell[0].start)
                    yield Token("equals", "", cell[0].start, cell[0].start)
                yield from cell
                yield from bars[column + skip : column + skip + 1]


def _as_number(marker: Token) -> Token:
    """A row's first cell only looks like its number, when a name heads the column."""
    digits = _DIGITS.search(marker.text)
    assert digits is not None
    start, end = (marker.start + offset for offset in digits.span())
    return Token("number", digits[0], start, end, marker.value)


def _cells(row: list[Token]) -> list[list[Token]]:
    cells: list[list[Token]] = [[]]
    for token in row[1:] if row[0].kind == "cell" else row:
        if token.kind == "cell":
            cells.append([])
        else:
            cells[-1].append(token)
    return cells
