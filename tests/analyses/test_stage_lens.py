"""The lens at every stage: against plain transformers, and on a model whose layers are known."""

import numpy as np
import pytest

import interp
from interp.analyses.framework.work import Settings
from interp.analyses.signals.lens import measure as lens
from interp.analyses.signals.lens.choices import choices
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, parse_typed_procedure
from interp.families.prompts import Prompter
from tests import tiny
from tests.scripted import collect, trace_with
from tests.test_known_models import planted

PROCEDURE = parse_typed_procedure("S3=S1+S2; S4=S3+S2; S5=S4-S2; S6=S5+S4; S7=S6+S2")
# A wrong fetch, a wrong result, a wrong instruction, and a stop with a step to go.
RESPONSE = """Step 1: S3 = S1 + S2 = 20 + 9 = 29
Step 2: S4 = S3 + S2 = 24 + 9 = 33
Step 3: S5 = S4 - S2 = 33 - 9 = 54
Step 4: S6 = S5 + S3 = 54 + 29 = 83
<answer>83</answer>"""


@pytest.fixture(scope="module")
def plain():
    return tiny.tiny_model(num_hidden_layers=3)


@pytest.fixture(scope="module")
def model(plain):
    return interp.load(plain, tokenizer=tiny.tiny_tokenizer())


@pytest.fixture(scope="module")
def trace(model):
    problem = procedure_problem("p", Call(PROCEDURE, 20, 9))
    return trace_with(model, problem, RESPONSE, Prompter(example_steps=(2,)))


@pytest.fixture(scope="module")
def table(model, trace):
    return collect(lens.measure(model, [trace], Settings()))["stage_lens"].fillna({"operand": 0})


@pytest.mark.parametrize(
    ("decision", "before", "right", "written", "due", "options"),
    [
        (("fetch", 1, 1), "20 + 9", True, "2", "2", "123456789"),
        (("fetch", 1, 2), "9 = 29", True, "9", "9", "123456789"),
        (("fetch", 2, 1), "4 + 9 = 33", False, "4", "9", None),
        (("result", 1, 0), "29\nStep 2", True, "2", "2", "123456789"),
        (("result", 2, 0), "33\nStep 3", None, "3", None, "123456789"),
        (("result", 3, 0), "54\nStep 4", False, "5", "2", "123456789"),
        (("instruction", 2, 0), "3 + S2 = 24", True, "3", "3", "1345"),
        (("instruction", 4, 0), "3 = 54 + 29", False, "3", "4", "234"),
    ],
)
def test_each_choice_is_read_where_it_is_made(
    plain, model, trace, table, decision, before, right, written, due, options
):
    rows = table.groupby(["stage", "step", "operand"]).get_group(decision)
    tokens = dict(zip(rows["target"], rows["token"], strict=True))
    assert (set(rows["right"]), tokens["written"], tokens.get("due")) == ({right}, written, due)
    assert tokens["decoy"] not in (written, due) and tokens["decoy"] in (options or "0123456789")

    ids = model.encode(trace.prompt + RESPONSE[: RESPONSE.index(before)])
    logprobs = tiny.lens_logprobs(plain, ids)[:, -1]
    for target, token in tokens.items():
        curve, wanted = rows[rows["target"] == target], logprobs[:, model.encode(token)]
        assert curve["layer"].tolist() == [-1, 0, 1, 2]
        np.testing.assert_allclose(curve["logprob"], wanted[:, 0], atol=3e-4)
        assert curve["rank"].tolist() == (logprobs > wanted).sum(-1).tolist()
        if options:
            best = logprobs[:, [model.encode(option)[0] for option in options]].amax(-1)
            assert curve["leads"].tolist() == (wanted[:, 0] == best).tolist()


def test_a_stop_is_read_against_going_on(model, table):
    rows = table.query("stage == 'stop' and layer == 0").set_index(["step", "target"])
    go_on, stop = (model.decode(model.encode(text)[:1]) for text in ("Step", "<answer>"))
    for step in range(4):
        assert rows["token"][step].to_dict() == {"written": go_on, "due": go_on, "decoy": stop}
    assert rows["token"][4].to_dict() == {"written": stop, "due": go_on}
    assert not rows["right"][4].any()


def test_a_skip_is_no_stop_and_the_end_token_is_one(model, trace):
    first, _, third, *_ = RESPONSE.splitlines()
    skipping = model.trace(trace, f"{first}\n{third}")
    stops = [one for one in choices(model, skipping, Settings()) if one.decision.stage == "stop"]
    assert [stop.decision.step for stop in stops] == [0, 3]
    assert (stops[1].position, stops[1].options[0]) == (len(skipping.ids), model.end_id)


def test_a_position_is_unembedded_once_for_all_targets_and_stages(model, trace, monkeypatch):
    seen, readout = [], model.readout
    monkeypatch.setattr(model, "readout", lambda x, *a, **k: seen.append(x) or readout(x, *a, **k))
    collect(lens.measure(model, [trace], Settings()))
    (states,) = seen
    assert len(states[-1].unique(dim=0)) == states.shape[1]


@pytest.mark.slow
def test_each_stage_of_faithful_arrives_in_the_layer_of_its_planted_head(tmp_path, unreported):
    options = {"steps": 5, "n": 12, "analyses": "lens", "progress": False}
    run = interp.run("faithful", out=tmp_path, **options)
    curve = run.curve("stage_lens.leads", by=["stage", "target"]).data
    shares = curve.set_index(["stage", "target", "layer"])["estimate"].sort_index()
    for stage, head in {"instruction": "instruction", "fetch": "fetch", "stop": "next"}.items():
        layer, _ = planted("faithful", head)
        assert shares[stage, "written", layer - 1] < 0.7
        assert (shares[stage, "written", layer], shares[stage, "decoy", layer]) == (1, 0)
    claim = run.table("findings").set_index("measure").loc["fetch_layer"]
    assert claim[["low", "estimate", "high", "topic"]].tolist() == [1.5, 2, 2.5, "formation"]
