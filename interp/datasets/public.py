"""The four public tasks: their place on the Hugging Face Hub, and the layout of their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from interp.datasets.columns import Columns
from interp.datasets.row import DataRow
from interp.errors import InterpError


@dataclass(frozen=True)
class PublicTask:
    """A task with `labels` has texts to classify, and `lead` is the question about each."""

    repository: str
    config: str | None
    split: str
    usual: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    lead: str = ""
    default_header: tuple[str, ...] = ()

    def download(self) -> list[DataRow]:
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
            DataRow(f"{self.repository}, row {number}", dict(fields))
            for number, fields in enumerate(records, 1)
        ]

    def as_question(self, row: DataRow, columns: Columns) -> DataRow:
        """The row with just a `question`, an `answer` and `options`."""
        question, answer = columns.question(row), columns.text(row, "answer")
        # AG News's original files have a title and count classes from 1. The Hub's copy joins the
        # title to the text and counts from 0.
        titled = "title" in self.usual and columns.key(row, "title") is not None
        if titled and (title := columns.optional_text(row, "title")):
            question = f"{title} {question}"
        by_number = {str(number): name for number, name in enumerate(self.labels, titled)}
        question, answer = self.lead + question, by_number.get(answer.removesuffix(".0"), answer)
        options = columns.value(row, "options")
        return replace(row, fields={"question": question, "answer": answer, "options": options})


PUBLIC_TASKS = {
    "gsm8k": PublicTask("openai/gsm8k", "main", "test"),
    # The labels of SST-2's test split are not public.
    "sst2": PublicTask(
        "stanfordnlp/sst2",
        None,
        "validation",
        usual={"question": ("sentence", "text", "question"), "answer": ("label", "answer")},
        labels=("negative", "positive"),
        lead="What is the sentiment of this movie review?\n\n",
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
        labels=("World", "Sports", "Business", "Sci/Tech"),
        lead="What is the topic of this news article?\n\n",
        default_header=("class", "title", "description"),
    ),
    "medqa": PublicTask(
        "GBaker/MedQA-USMLE-4-options", None, "test", usual={"answer": ("answer_idx", "answer")}
    ),
}
