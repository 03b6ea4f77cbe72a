"""A fingerprint changes with what a user's code does, and with nothing else."""

import importlib
import sys
from functools import partial

import pytest

import interp
from interp.fingerprint import fingerprint


def cell(source, **values):
    """The globals of a notebook after it has run `source`."""
    namespace = {"__name__": "__main__", **values}
    exec(source, namespace)
    return namespace


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Writes the files of the user's package `lab`, which a new process would then import."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "lab").mkdir()

    def write(**files):
        for name, text in files.items():
            (tmp_path / "lab" / f"{name}.py").write_text(text)
        for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
            del sys.modules[name]
        importlib.invalidate_caches()

    yield write
    write()


@pytest.mark.parametrize("package", [{"__init__": ""}, {}], ids=["package", "plain folder"])
@pytest.mark.parametrize(
    "source",
    [
        "import lab.tools\ndef f(): return lab.tools.layer()",
        "from lab.tools import layer\ndef f(): return layer()",
        "import lab.tools\ndef f(given=lab): return given.tools.layer()",
        "def f():\n from lab import tools\n return tools.layer()",
        "def f():\n import lab.tools\n return lab.tools.layer()",
        "def f():\n from lab.tools import late\n return late()",
    ],
)
def test_a_submodule_counts_however_it_is_reached(library, package, source):
    tools = "from .config import LAYER\ndef layer(): return LAYER\n"
    tools += "def late():\n from . import config\n return config.LAYER"

    def under(config):
        library(**package, tools=tools, config=config)
        function = cell(source)["f"]
        return fingerprint(function), function()

    first, commented, changed = map(under, ("LAYER = 1", "# Why.\nLAYER = (1)", "LAYER = 2"))
    assert first == commented
    assert (first[1], changed[1]) == (1, 2) and first[0] != changed[0]


def test_an_attribute_of_a_function_counts():
    function = cell("def f(): return f.layer")["f"]
    prints = []
    for layer in (1, 2, 1):
        function.layer = layer
        prints.append(fingerprint(partial(function)))
    assert prints[0] == prints[2] != prints[1]


def test_only_the_globals_that_are_read_count():
    source = "def f(traces): return [len(t.steps) * scale for t in traces]"

    def under(**values):
        return fingerprint(cell(source, **values)["f"])

    assert under(scale=1) == under(scale=1, steps=[1], t=2, traces=3) != under(scale=2)


FAMILY = """
import interp
class Chain(interp.Family):
    ending = "?"
    def sample(self, rng, steps):
        DRAWN.append(steps)
        return interp.Problem("a = 1. a" + self.ending, [interp.Step("a", 1)], family=self)
    def read(self, problem, text):
        return [] if PATTERN else None
"""


@pytest.mark.parametrize("as_instance", [False, True])
def test_a_family_is_hashed_as_it_is_at_each_call_less_what_it_did_itself(as_instance):
    notebook = cell(FAMILY, DRAWN=[], PATTERN="a")
    family = notebook["Chain"]() if as_instance else notebook["Chain"]

    def hashed():
        return interp.problems(family, steps=1, n=1, examples=0)[0].fingerprint

    first = hashed()
    assert notebook["DRAWN"] and hashed() == first
    notebook["PATTERN"] = "b"
    mended = hashed()
    assert first != mended == hashed()
    family.ending = "!"
    assert hashed() != mended


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("class A: __slots__ = 'x',\nclass B(A): __slots__ = 'y',\nv = B()", "v.x = 2"),
        ("v = collections.defaultdict(lambda: 1)", "v.default_factory = lambda: 2"),
        (
            "v = collections.namedtuple('N', 'a b')(1, 2)",
            "v = collections.namedtuple('N', 'b a')(1, 2)",
        ),
        ("v = nn.Sequential(nn.Softmax(0))", "v[0].dim = 1"),
        ("class M(nn.Module):\n def forward(s): return K\nK = 1\nv = nn.Sequential(M())", "K = 2"),
    ],
)
def test_what_a_container_holds_beside_its_items_counts(source, edit):
    source = f"import collections\nfrom torch import nn\n{source}\ndef f(): return v"
    before = fingerprint(cell(source)["f"])
    assert fingerprint(cell(source)["f"]) == before != fingerprint(cell(f"{source}\n{edit}")["f"])
