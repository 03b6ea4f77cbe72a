"""Splitting prose into sentences and list items, without breaking decimals or formulas."""

import re
from collections.abc import Iterator

Span = tuple[int, int]

# gpt-oss writes channels. Decoded without special tokens, only their names are left.
THINK_OPEN = (
    r"<(?:seed:)?think(?:ing)?>|[<\[]THINK[>\]]|◁think▷|<\|begin_of_thought\|>|<\|START_THINKING\|>"
    r"|<\|channel>thought|(?:<\|start\|>assistant)?<\|channel\|>analysis<\|message\|>"
    r"|\Aanalysis(?=[A-Z])|<thought>|<\|im_start\|>think\b"
)
THINK_CLOSE = (
    r"</(?:seed:)?(?:think(?:ing)?|thought|reasoning|scratchpad|analysis)>|[<\[]/THINK[>\]]|◁/think▷"
    r"|<\|(?:end_of_thought|END_THINKING|/think)\|>|<channel\|>|assistantfinal"
    r"|(?:<\|end\|>)?(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>"
    r"|\[BEGIN[ ]FINAL[ ]RESPONSE\]|\.\.\.done[ ]thinking\.|\#\#[ ]Final[ ]Response"
    r"|<\|im_start\|>answer\b"
)
# Decoded without special tokens, s1's marks are two words, each on a line of its own.
PLAIN_THINK_OPEN = r"\A\s{0,4}think(?=[ ]?\r?\n)"
PLAIN_THINK_CLOSE = r"(?<=\n)answer(?=[ ]?\r?\n)"
# Tags that are not part of any sentence: those of thinking blocks, and special tokens.
# The look-ahead spares trying every one of them at every character.
CONTROL_TAG = (
    r"(?=[<\[◁\#]|\.\.\.d|a[sn]|\A)"
    rf"(?:{THINK_OPEN}|{THINK_CLOSE}|{PLAIN_THINK_OPEN}|{PLAIN_THINK_CLOSE}"
    rf"|</?s>|<[|｜][^<>\s]{{1,40}}[|｜]>|<end_of_turn>|<eos>)"
)

#: The words by which a frame says that an answer follows.
ANNOUNCES = re.compile(r"answer|boxed|fbox|####", re.I)
_MARKER = r"(?:[-*•+]|\**\(?(?:[0-9]{1,4}|[A-Za-z])[.)]\**|\**(?i:step)[ ]?[0-9]{1,4}[.:]\**)"
# Every alternative but `cut` and `stop` is there to be stepped over. Their bounds keep an opening
# that is never closed from costing a scan of the whole text.
_BOUNDARY = re.compile(
    rf"""\\\[(?:(?!\\\[|\n\n).){{0,2000}}?\\\]
    | \$\$(?:(?!\n\n).){{0,2000}}?\$\$
    | \\\((?:(?!\\\()[^\n]){{0,500}}?\\\)
    | \\begin\{{(?:(?!\\begin|\n\n).){{0,2000}}?\\end\{{[a-z*]+\}}
    | <answer>[^<]{{0,500}}</answer>
    | ^[ \t\#>]{{0,12}}{_MARKER}(?=[ \t])
    | \b(?:Mrs?|Ms|Dr|St|Prof|Jr|vs|approx|e\.g|i\.e|[ap]\.m(?=\.[ ][a-z])|U\.S|Inc|Corp|Rs)\.
    | (?<=[ (*>][A-Z])\.(?=[ ][a-z])
    | (?P<cut>\n|{CONTROL_TAG})
    | (?P<stop>[.!?。](?:[*_"”’')\]]{{0,4}})(?=[ \t]+[^\sa-z=+×*/]|[ \t]+\*\*|[ \t]+[a-z]+[ ,]))
    """,
    re.X | re.S | re.M,
)
_CONTROL = re.compile(CONTROL_TAG)
_ITEM = re.compile(rf"\#+[ ]|{_MARKER}[ \t]")
_LEAD_IN = re.compile(r"(?:\#+ .*|.*:[*_ ]{0,4}|(?:\S{1,5} )?\*\*[^*=0-9]+\*\*)", re.S)
_CONTENT = re.compile(r"[^\W_]")


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[Span]:
    """The sentences and lines that say something, with no white space at either end."""
    end = len(text) if end is None else end
    for match in _BOUNDARY.finditer(text, start, end):
        if match.lastgroup:
            yield from _said(text, start, match.end() if match["stop"] else match.start())
            start = match.end()
    yield from _said(text, start, end)


def statements(text: str) -> list[Span]:
    """Sentences, with a heading or a lead-in such as `Total cost:` joined to what it announces."""
    spans: list[Span] = []
    previous = ""
    for start, end in sentences(text):
        sentence = text[start:end]
        announced = (
            _LEAD_IN.fullmatch(previous)
            and (_ITEM.match(previous) or not _ITEM.match(sentence))
            and not _CONTROL.search(text, spans[-1][1], start)
            and start - spans[-1][1] < 20
        )
        spans.append((spans.pop()[0] if announced else start, end))
        previous = sentence
    return spans


def trim(text: str, start: int, end: int) -> Span:
    """The span without white space at either end."""
    piece = text[start:end]
    start += len(piece) - len(piece.lstrip())
    return start, start + len(piece.strip())


def _said(text: str, start: int, end: int) -> Iterator[Span]:
    if _CONTENT.search(text, start, end) or "∞" in text[start:end]:
        yield trim(text, start, end)
