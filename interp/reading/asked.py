"""What a problem asks for, as far as reading and comparing its answers depends on it."""

from dataclasses import dataclass
from typing import Literal

AnswerType = Literal["number", "label", "choice", "symbolic", "text"]


@dataclass(frozen=True)
class Asked:
    """The kind of answer that is wanted.

    | `kind` | An answer is |
    |---|---|
    | `number` | a number |
    | `label` | one of `labels` |
    | `choice` | one of the letters in `labels`; `question` lists the options' texts |
    | `symbolic` | a formula, which may be a plain number |
    | `text` | a word, several words, brackets or a Python literal |

    A `procedure` is read by the published rule: its answer is in a tag or else in a box.
    """

    kind: AnswerType = "number"
    labels: tuple[str, ...] = ()
    question: str = ""
    procedure: bool = False
