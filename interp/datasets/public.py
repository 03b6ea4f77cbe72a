"""The four public tasks: their place on the Hugging Face Hub, and the layout of their rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from interp.datasets.columns import Columns
from interp.datasets.row import Row
from interp.errors import InterpError

_SENTIMENTS = ("negative", "positive")
_TOPICS = ("World", "Sports", "Business", "Sci/Tech")


@dataclass(frozen=True)
class PublicTask:
    """`ask` makes a row's question and answer, where its columns do not hold them as they are."""

    repository: str
    config: str | None
    split: str
    usual: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    ask: Callable[[Row, Columns], tuple[str, str]] | None = None
    default_header: tuple[str, ...] = ()

    def download(self) -> list[Row]:
        import datasets

        try:
            records = list(datasets.load_dataset(self.repository, self.config, split=self.split))
        except Exception as error:  # The Hub client, the network and the cache each have their own.
            cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
            raise InterpError(
                f"Cannot load {self.repository} from the Hugging Face Hub ({cause}). "
                "Give a local copy with --data FILE."
            ) from error
        return [
            Row(f"{self.repository}, row {number}", dict(fields))
            for number, fields in enumerate(records, 1)
        ]

    def as_question(self, row: Row, columns: Columns) -> Row:
        """The row with just a `question`, an `answer` and `options`."""
        if self.ask is None:
            question, answer = columns.question(row), columns.text(row, "answer")
        else:
            question, answer = self.ask(row, columns)
        options = columns.value(row, "options")
        return replace(row, fields={"question": question, "answer": answer, "options": options})


def _ask_sentiment(row: Row, columns: Columns) -> tuple[str, str]:
    question = f"What is the sentiment of this movie review?\n\n{columns.question(row)}"
    return question, _class_name(columns.text(row, "answer"), _SENTIMENTS, first=0)


def _ask_topic(row: Row, columns: Columns) -> tuple[str, str]:
    # The original files have a title and count classes from 1. The Hub's copy joins the title to
    # the text and counts from 0.
    original = columns.key(row, "title") is not None
    article = columns.question(row)
    if columns.value(row, "title") is not None:
        article = f"{columns.text(row, 'title')} {article}"
    question = f"What is the topic of this news article?\n\n{article}"
    return question, _class_name(columns.text(row, "answer"), _TOPICS, first=int(original))


def _class_name(answer: str, names: tuple[str, ...], first: int) -> str:
    by_number = {str(number): name for number, name in enumerate(names, first)}
    return by_number.get(answer.removesuffix(".0"), answer)


PUBLIC_TASKS = {
    "gsm8k": PublicTask("openai/gsm8k", "main", "test"),
    # The labels of SST-2's test split are not public.
    "sst2": PublicTask(
        "stanfordnlp/sst2",
        None,
        "validation",
        usual={"question": ("sentence", "text", "question"), "answer": ("label", "answer")},
        labels=_SENTIMENTS,
        ask=_ask_sentiment,
    ),
    "ag_news": PublicTask(
        "fancyzhx/ag_news",
        None,
        "test",
        usual={
            "question": ("text", "description", "question"),
            "answer": ("label", "class_index", "class", "answer"),
            "title": ("title",),
        },
        labels=_TOPICS,
        ask=_ask_topic,
        default_header=("class", "title", "description"),
    ),
    "medqa": PublicTask(
        "GBaker/MedQA-USMLE-4-options", None, "test", usual={"answer": ("answer_idx", "answer")}
    ),
}
