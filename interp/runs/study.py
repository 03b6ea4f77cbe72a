"""A study: every option of a run. The command line's options are made from these fields."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from interp.analyses.registry import DEFAULT, DEFAULT_IF_SERVED, NAMES
from interp.errors import InterpError, nearest
from interp.families.prompts import EXAMPLES
from interp.families.registry import BUILT_IN, family_class, load_family
from interp.families.steps import MAX_STEPS
from interp.model.known import find_study
from interp.model.template import template_arguments

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
MAX_PROBLEMS = 1_000_000
#: Options that change only how fast the work is done.
PACE = ("batch_size", "workers", "ray_address", "concurrency", "timeout", "retries")
#: Options that say where things are. Runs are compared by what was found there instead: the model's
#: record, and hashes of the problems.
PLACES = (
    *("model", "revision", "tokenizer", "device", "dtype", "device_map", "trust_remote_code"),
    *("compare_on", "server", "prefill", "data", "join", "template", "family"),
)


def _listed(value: Any) -> Any:
    """`3`, `"3,5"` and `[3, 5]` are all lists."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value if isinstance(value, Iterable) else [value]


def _paired(value: Any) -> Any:
    """`["a=b"]` is a mapping."""
    if not isinstance(value, list | tuple):
        return value
    if not all(isinstance(pair, str) and "=" in pair for pair in value):
        raise ValueError("write each as NAME=VALUE")
    pairs = dict(pair.split("=", 1) for pair in value)
    if len(pairs) < len(set(value)):
        raise ValueError("one name is given two values")
    return pairs


_LIST, _PAIRS = BeforeValidator(_listed), BeforeValidator(_paired)
Lengths = Annotated[tuple[Annotated[int, Field(ge=1, le=MAX_STEPS)], ...], _LIST]
Names = Annotated[tuple[str, ...], _LIST]


def _option(panel: str, default: Any, description: str, **constraints: Any) -> Any:
    return Field(
        default, description=description, json_schema_extra={"panel": panel}, **constraints
    )


class Study(
    pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
):
    model: Any = _option(
        "Model",
        DEFAULT_MODEL,
        "A hub name or a folder. Repeat it, or name a folder of checkpoint-*, to compare several.",
    )
    revision: str | None = _option("Model", None, "A hub branch, tag or commit.")
    tokenizer: Any = _option("Model", None, "Where the tokenizer is, if not with the model.")
    device: str = _option(
        "Model",
        "auto",
        "auto, cpu, mps, cuda or cuda:N.",
        pattern=r"^(auto|cpu|mps|cuda(:\d{1,2})?)$",
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = _option(
        "Model",
        "auto",
        "float32, bfloat16 or float16. auto keeps the saved precision where it fits.",
    )
    device_map: Literal["auto", "balanced", "sequential"] | None = _option(
        "Model", None, "auto, balanced or sequential: spread one model over several GPUs."
    )
    trust_remote_code: bool = _option("Model", False, "Run code that comes with the model.")
    compare_on: Literal["first", "solution", "own"] = _option(
        "Model",
        "first",
        "The text on which models' internals are compared: first (its responses), solution or own.",
    )
    guide: Any = _option(
        "Model", None, "Keep the heads that this run's cycle found on the right tokens throughout."
    )

    family: Any = _option(
        "Problems",
        None,
        f"The kind of procedure: {', '.join(BUILT_IN)}, or your own as file.py:Name.",
    )
    settings: Annotated[dict[str, Any], _PAIRS] = _option(
        "Problems", {}, "NAME=VALUE: a setting of the family. Repeatable."
    )
    suite: Literal["balanced", "bounded", "paper"] = _option(
        "Problems", "balanced", "Of arithmetic: balanced, bounded or paper."
    )
    steps: Lengths = _option("Problems", (), "Procedure lengths. Default: 3,5,8, or all of a file.")
    look_back: Lengths = _option("Problems", (), "Look-backs. Default: all, or 1,3 if bounded.")
    n: PositiveInt | None = _option(
        "Problems",
        None,
        "Problems per cell. Default: 4; 8 if balanced with no look-back; all of a file.",
        le=MAX_PROBLEMS,
    )
    seed: NonNegativeInt = _option(
        "Problems", 0, "Seeds problems, prefills and statistics.", lt=2**32
    )
    operators: str = _option(
        "Problems",
        "+-",
        "The operators of bounded and balanced arithmetic.",
        pattern=r"^[-+*/]{1,4}$",
    )
    max_value: int | None = _option(
        "Problems", None, "Its largest value. Default: 99, or more if balanced needs it.", ge=2
    )
    operations: Names = _option(
        "Problems", (), "Keep only: add, subtract, multiply, divide, mixed."
    )
    ranges: Names = _option("Problems", (), "Keep only these input ranges: 0-1, 1-10, 10-100.")
    number_types: Names = _option("Problems", (), "Keep only: int, float.")
    task: Any = _option("Problems", None, "gsm8k, sst2, ag_news or medqa, in place of a suite.")
    data: Path | None = _option("Problems", None, "A file or folder of procedures or questions.")
    join: Path | None = _option("Problems", None, "A file with more columns, matched by id.")
    columns: Annotated[dict[str, str], _PAIRS] = _option(
        "Problems", {}, "OURS=YOURS: what a column is called in your file. Repeatable."
    )
    labels: Names = _option("Problems", (), "The possible answers of a label task.")
    given_responses: bool = _option("Problems", False, "Study the file's responses; generate none.")

    chat: bool = _option("Prompts", True, "Use the model's chat template, if it has one.")
    chat_template_args: Annotated[dict[str, Any], BeforeValidator(template_arguments)] = _option(
        "Prompts", {}, "NAME=VALUE for the chat template, as enable_thinking=false. Repeatable."
    )
    trace: bool = _option("Prompts", True, "Ask for the steps, and not just the answer.")
    examples: int | None = _option(
        "Prompts", None, "How many worked examples. Default: 2.", ge=0, le=100
    )
    example_steps: Lengths = _option(
        "Prompts", (), "The examples' lengths. Default: they follow the problem's length."
    )
    example_range: Lengths = _option(
        "Prompts", (), "LOW,HIGH: give each problem examples of its own lengths in this range."
    )
    format: Literal["working", "values"] = _option(
        "Prompts", "working", "working restates a step's operands; values gives its value alone."
    )
    template: Path | None = _option("Prompts", None, "A text file that replaces our wording.")
    max_tokens: PositiveInt | None = _option(
        "Prompts",
        None,
        "Token budget of a response. Default: 4,096, or 32,768 if it thinks. A loop ends sooner.",
    )
    samples: int = _option(
        "Prompts", 0, "Sampled responses per problem, beside greedy.", ge=0, le=1000
    )
    temperature: float = _option("Prompts", 0.7, "For samples and for resampling.", gt=0)

    analyses: Annotated[tuple[Any, ...], _LIST] = _option(
        "Analyses", DEFAULT, f"Any of {', '.join(NAMES)}, or your own as file.py:name."
    )
    prefills: Names = _option("Analyses", (), "Run these kinds of prefill, not the analyses' own.")
    tested_steps: PositiveInt | None = _option(
        "Analyses", None, "Give prefills to a seeded sample of this many steps per problem."
    )
    resamples: PositiveInt = _option("Analyses", 8, "Draws per step in the resampling analysis.")
    limits: Annotated[dict[str, NonNegativeInt], _PAIRS] = _option(
        "Analyses", {}, "WORK=N: run some costly work on the first N problems only. Repeatable."
    )
    lenses_from: Path | None = _option("Analyses", None, "Reuse the fitted lenses of this run.")
    tolerance: NonNegativeFloat = _option("Analyses", 1e-3, "Absolute tolerance of an answer.")
    relative_tolerance: NonNegativeFloat = _option(
        "Analyses", 0.0, "Relative tolerance of an answer."
    )

    server: str | None = _option("Server", None, "An OpenAI-compatible URL that serves the model.")
    prefill: Literal["auto", "prefill", "message"] = _option(
        "Server", "auto", "prefill continues the model's turn; message quotes the steps to it."
    )
    concurrency: PositiveInt = _option("Server", 8, "Requests in flight at once.")
    timeout: float = _option(
        "Server", 120.0, "Seconds to wait, at most, for each 256 tokens of a reply's budget.", gt=0
    )
    retries: NonNegativeInt = _option("Server", 5, "Further tries after a failed request.")

    batch_size: PositiveInt | None = _option(
        "Scale",
        None,
        "Problems per stored part. Default: what the cache holds, up to 64 (CUDA: 128).",
    )
    workers: NonNegativeInt = _option("Scale", 0, "Model replicas on Ray. 0 is this process alone.")
    ray_address: str | None = _option("Scale", None, "A Ray cluster to join. Default: a local one.")

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        _among("operations", self.operations, ("add", "subtract", "multiply", "divide", "mixed"))
        _among("number_types", self.number_types, ("int", "float"))
        if self.example_steps and self.examples not in (None, len(self.example_steps)):
            raise ValueError("example_steps needs one length for each of the examples")
        if self.server and not self.chat:
            raise ValueError("a server always applies its chat template")
        if self.guide and (self.server or self.given_responses):
            raise ValueError("guide needs a model that runs here, and writes its own responses")
        if self.given_responses and ((self.data is None and self.task is None) or self.samples):
            raise ValueError("given_responses needs a data file or a Task, and cannot be sampled")
        self._check_family()
        if self.suite != "balanced" and (self.task is not None or self.data is not None):
            raise ValueError("a suite cannot be combined with a task or a data file")
        if self.ray_address and not self.workers:
            raise ValueError("ray_address needs a number of workers")
        return self

    @pydantic.field_serializer("family", when_used="json")
    def _family_name(self, family: Any) -> str | None:
        return family if family is None or isinstance(family, str) else family.name

    def _check_family(self) -> None:
        if (bounds := self.example_range) and (len(bounds) != 2 or bounds[0] > bounds[1]):
            raise ValueError("example_range must be two lengths, LOW,HIGH")
        if bounds and (self.examples == 0 or self.example_steps):
            raise ValueError("example_range needs examples, and sets their lengths itself")
        if self.format != "working" and not self.trace:
            raise ValueError("a format is that of the trace, so it cannot go with --no-trace")
        if self.family is not None and not isinstance(self.family, str):
            family_class(self.family)
        if self.is_arithmetic:
            return
        for name in ("suite", "operators", "max_value", "operations", "ranges", "number_types"):
            if getattr(self, name) != Study.model_fields[name].default:
                raise ValueError(f"{name} is only for arithmetic. Other families take --setting")
        if "look_back" in self.settings and self.look_back:
            raise ValueError("look_back is given twice: as an option and as a setting")

    @property
    def is_arithmetic(self) -> bool:
        return self.family in (None, "arithmetic")

    @property
    def is_drawn(self) -> bool:
        """Whether the seed makes the problems."""
        return self.suite != "paper" and self.task is None and self.data is None

    def resolved(self) -> "Study":
        """The same study with every default that depends on other options filled in."""
        count = EXAMPLES * (not self.given_responses) if self.examples is None else self.examples
        drawn = self.is_drawn
        bounded = drawn and self.is_arithmetic and self.suite == "bounded"
        # With no look-back, a length of balanced arithmetic is one cell and not two.
        per_cell = 8 if self.is_arithmetic and not (bounded or self.look_back) else 4
        return self.model_copy(
            update={
                "examples": len(self.example_steps) or count,
                "steps": tuple(sorted(set(self.steps)))
                or (family_class(self.family or "arithmetic").lengths if drawn else ()),
                "look_back": tuple(sorted(set(self.look_back))) or ((1, 3) if bounded else ()),
                "n": self.n or (per_cell if drawn else None),
            }
        )


def panel(name: str) -> str:
    """The group of options that this one belongs to."""
    return Study.model_fields[name].json_schema_extra["panel"]  # type: ignore[index, return-value]


def is_list(name: str) -> bool:
    return isinstance(Study.model_fields[name].default, tuple)


def load_study(path: Path | str | None = None, options: Mapping[str, Any] | None = None) -> Study:
    """The study of a TOML file, with `options` taking precedence."""
    settings = _read_toml(find_study(path)) if path else {}
    stored_limits = settings.get("limits")
    settings |= options or {}
    if settings.get("server"):
        settings.setdefault("analyses", DEFAULT_IF_SERVED)
    try:
        study = Study(**settings)
        # A limit that is given changes that one, and leaves the file's others as they are.
        limits = Study(limits=stored_limits or {}).limits | study.limits
        return _with_arithmetic_settings(study.model_copy(update={"limits": limits})).resolved()
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
        name = str(error["loc"][0]) if error["loc"] else ""
        where = f"{path}: " if path and name not in (options or {}) else ""
        if error["type"] == "extra_forbidden":
            raise InterpError(
                f"{where}There is no option {name!r}.{nearest(name, Study.model_fields)}"
            ) from None
        problem = error["msg"].removeprefix("Value error, ")
        given = f"{name} = {error['input']!r:.60}: " if name else ""
        raise InterpError(f"{where}{given}{problem[0].upper()}{problem[1:].rstrip('.')}.") from None


def _with_arithmetic_settings(study: Study) -> Study:
    """Arithmetic's settings are options too, and a study records them as those."""
    if not (study.is_arithmetic and study.settings):
        return study
    family = load_family("arithmetic", study.settings)
    options = {name: family.settings[name] for name in study.settings}
    if twice := sorted(options.keys() & study.model_fields_set):
        raise InterpError(f"{twice[0]} is given twice: as an option and as a setting.")
    given = {name: getattr(study, name) for name in study.model_fields_set}
    return Study(**{**given, **options, "settings": {}})


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > 2**20:
            raise InterpError(f"{path} is over 1 MB, which is too large for a study file.")
        raw = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InterpError(f"Cannot read the study file {path}: {error}") from error
    settings = {key.lower().replace("-", "_"): value for key, value in raw.items()}
    if len(settings) < len(raw):
        raise InterpError(f"{path} gives one option twice, in different spellings.")

    def beside(value: Any) -> Any:
        """A path in a study file is relative to that file, if something is there."""
        if isinstance(value, list):
            return [beside(item) for item in value]
        exists = isinstance(value, str) and (path.parent / value).exists()
        return str(path.parent / value) if exists else value

    def code_beside(value: Any) -> Any:
        file, colon, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
        return f"{beside(file)}:{name}" if colon else value

    if "family" in settings:
        settings["family"] = code_beside(settings["family"])
    if "analyses" in settings:
        settings["analyses"] = list(map(code_beside, _listed(settings["analyses"])))
    places = ("model", "tokenizer", "data", "join", "template", "lenses_from", "guide")
    return {key: beside(value) if key in places else value for key, value in settings.items()}


def _among(option: str, given: Any, known: Any) -> None:
    for name in given:
        if name not in known:
            raise ValueError(f"{name!r} is not among the {option}: {', '.join(known)}")
