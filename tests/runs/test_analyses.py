"""Every analysis, from the study to the report, on a tiny model over two pretend cards."""

import json

import pandas as pd
import pytest

import interp
from interp.analyses.circuits.cycle import stops
from interp.analyses.framework.selection import builtin_works, select
from interp.analyses.registry import NAMES as ANALYSES
from interp.report.figures import FIGURES
from tests import tiny
from tests.cards import pretend_cards
from tests.runs.small import RELEASED
from tests.scripted import SCHEMAS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("every_analysis")]

CONTRACT = {
    "problems": """problem_id algorithm x y num_steps look_back expected prompt response
        response_ids finish_reason first_answer answer_start answer_end correct
        steps_executed execution""",
    "steps": """problem_id step live expected written start end value_start value_end necessary
        sufficient""",
    "interventions": "problem_id step kind prefill continuation changed",
    "lens": "problem_id step layer lens target logprob rank",
    "answer_attention": "problem_id step layer mass",
    "associations": "signal outcome estimate low high n adjusted",
    "findings": "measure estimate low high baseline n",
}
HEADLINES = ["used_graph_auroc", "necessity_from_graph", "graph_auroc", "necessity_spearman"]
HEADLINES += ["warning_auroc", "guided_accuracy"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A study file of the first release, with every analysis that there is today."""
    out = tmp_path_factory.mktemp("procedures")
    # What these find is tested on the known models. Here each has only to run.
    once = [work.name for work in stops.WORKS if not work.name.startswith("as_asked")]
    once += ["barring", "pointing", "edge_knockout", "knockout", "patching", "logit_attribution"]
    limits = dict.fromkeys(once, 1) | {"stage_ranking": 2, "repair": 2, "repair_stages": 1}
    options = {"progress": False, "analyses": ANALYSES, "device": "auto", "limits": limits}
    with pretend_cards():
        return interp.run(RELEASED / "procedures.toml", out=out, **options)


def test_no_two_pieces_of_work_share_a_name():
    assert len(select(ANALYSES).works) == len(builtin_works())


def test_an_analysis_brings_what_it_needs():
    assert [a.name for a in select(["repair"]).analyses] == ["execution", "cycle", "repair"]


def test_every_table_is_written_and_opens_in_plain_pandas(run):
    # Heads are ranked apart only in a run without attribution, and arithmetic has every stage.
    # To forecast stops takes more of them than this study has.
    for name in SCHEMAS.keys() - {"dev_head_effects", "absent_stages", "stop_forecasts"}:
        assert len(pd.read_parquet(run.path / f"{name}.parquet")), name
    for name, columns in CONTRACT.items():
        assert set(columns.split()) <= set(pd.read_parquet(run.path / f"{name}.parquet"))
    info = json.loads((run.path / "run.json").read_text())
    assert (info["format_version"], info["dtype"], info["device"]) == (3, "float32", "cuda")
    # A mix of cards in a check on loading would give no error, but a slower path or a lost site.
    assert (info["model"]["path"], info["model"]["lost_sites"]) == ("packed", {})


def test_findings_has_every_headline(run):
    measures = run.table("findings")["measure"]
    assert measures.is_unique and set(HEADLINES) <= set(measures)


def test_limits_count_problems(run):
    assert run.table("interventions")["problem_id"].nunique() == 4


def test_follow_ups_keep_to_their_split(run):
    split = run.table("problems").set_index("problem_id")["split"]
    reruns, lens = run.table("reruns"), run.table("lens")
    splits = reruns.groupby("condition")["problem_id"].agg(lambda ids: "".join(set(split[ids])))
    assert {"guided", "random", "forbid"} <= set(splits.index) and set(splits) == {"test"}
    assert set(split[run.table("bias_scores")["problem_id"]]) == {"dev"}
    assert set(split[lens.loc[lens["lens"] != "logit", "problem_id"]]) == {"test"}


def test_all_lenses_agree_at_the_last_layer(run):
    last = run.table("lens").query("layer == 2")
    wide = last.pivot(
        index=["problem_id", "step", "target"], columns="lens", values="logprob"
    ).dropna()
    assert len(wide) and set(wide) == {"logit", "tuned", "jacobian"}
    assert (wide.max(axis=1) - wide.min(axis=1)).max() < 1e-3


def test_fitted_lenses_are_reused_only_on_their_own_weights(run, tmp_path, unsummarized):
    again = {"study": RELEASED / "procedures.toml", "analyses": "tuned_lens", "progress": False}
    again |= {"lenses_from": run.path, "limits": {"lens": 1, "tuned_lens": 1}}
    reused = interp.run(out=tmp_path / "same", **again)
    lens = "lenses/tuned.safetensors"
    assert (reused.path / lens).read_bytes() == (run.path / lens).read_bytes()
    other = tiny.save_tiny(tmp_path / "model", tiny.tiny_model(seed=1, num_hidden_layers=3))
    with pytest.raises(interp.InterpError, match="fitted to other weights"):
        interp.run(out=tmp_path / "other", **again | {"model": other})


def test_every_figure_is_a_public_function(run, monkeypatch):
    page = (run.path / "report.html").read_text(encoding="utf-8")
    names = list(json.loads(page.split('id="data">')[1].split("</script>")[0])["figures"])
    assert len(names) > 15
    assert getattr(interp.figures, names[0])(run).to_json() == run.figure(names[0]).to_json()
    monkeypatch.setattr(interp.Run, "figure", lambda self, name: (self, name))
    assert all(getattr(interp.figures, name)(run) == (run, name) for name in FIGURES)


@pretend_cards()
def test_a_hybrid_that_writes_no_step_gives_reasons_and_no_crash(tmp_path):
    run = interp.run(
        model=tiny.tiny_model(tiny.HYBRID),
        tokenizer=tiny.tiny_tokenizer(),
        out=tmp_path,
        analyses=list(ANALYSES),
        steps=3,
        n=2,
        examples=0,
        max_tokens=12,
        progress=False,
    )
    findings = run.table("findings")
    assert (findings["estimate"].isna() == findings["reason"].notna()).all()
    assert findings.query("topic == 'inside'")["estimate"].isna().all()
    headlines = findings.set_index("measure").loc[HEADLINES, "estimate"]
    # Guided answers can be graded, and found wrong, though they have no steps.
    assert headlines.pop("guided_accuracy") == 0 and headlines.isna().all()
    assert run.table("steps")["necessary"].isna().all()
