"""For each figure: one mark, and the problems behind it by a plain query."""

from tests.report.runs import attributed, mechanism, repaired, standard


def rows(name, query="step == step", run=standard):
    """The problems of a table's rows. A query can name their split, cause and position too."""
    table = run().read(name)
    if name not in ("problems", "verdicts"):
        known = run().read("problems").set_index("problem_id")
        table["cause"] = table["problem_id"].map(known["under_cause"])
        table["split"] = table["problem_id"].map(known["split"])
    if "step" in table:
        last = run().read("steps").dropna(subset="start").groupby("problem_id")["step"].max()
        table["position"] = table["step"] - table["problem_id"].map(last)
    return set(table[table.eval(query, engine="python").fillna(False)]["problem_id"])


def _tested(run, name, query):
    return lambda: rows(name, f"split == 'test' and ({query})", run)


def _longest_knocked_out():
    knocked = attributed().read("dependencies", method=["knockout"])
    return {knocked.groupby("problem_id", sort=False).size().idxmax()}


def _with_operands():
    steps = standard().read("steps").dropna(subset="start")
    return set(steps[steps["operands"].map(len) > 0]["problem_id"]) & rows("step_attention")


#: By figure: the columns of its numbers that pick the mark, and the problems that it must list.
_STANDARD = {
    "accuracy_by_length": (
        {"num_steps": 5, "look_back": 3},
        lambda: rows("problems", "num_steps == 5 and look_back == 3 and error.isna()"),
    ),
    "execution_by_length": (
        {"execution": "exact", "num_steps": 8, "look_back": 3},
        lambda: rows("problems", "num_steps == 8 and look_back == 3 and execution == 'exact'"),
    ),
    "answer_rates": ({"outcome": "first answer right"}, lambda: rows("problems", "correct")),
    "under_causes": (
        {"under_cause": "stopped early"},
        lambda: rows("problems", "under_cause == 'stopped_early'"),
    ),
    "first_errors": (
        {"first_error": "arithmetic"},
        lambda: rows("problems", "first_error == 'arithmetic' and under_cause != 'cut_off'"),
    ),
    "errors_by_step": (
        {"measure": "not written", "step": 5},
        lambda: rows("steps", "step == 5 and start.isna() and cause != 'cut_off'"),
    ),
    "necessity_by_position": (
        {"measure": "Edited, graded", "liveness": "dead steps", "position": -2},
        lambda: rows("steps", "position == -2 and ~live and edit_score.notna()"),
    ),
    "prefill_effects": (
        {"measure": "answer changed", "prefill": "steps shuffled"},
        lambda: rows("interventions", "kind == 'shuffle' and changed"),
    ),
    "verdicts": (
        {"verdict": "context dependent"},
        lambda: rows("verdicts", "verdict == 'context dependent'"),
    ),
    "edit_agreement": (
        {"measure": "answer changed", "executor": "should stay"},
        lambda: rows("interventions", "kind == 'edit' and ~predicted_change and changed"),
    ),
    "edit_matrix": (
        {"measure": "True graph: it depends", "step": 4, "later_step": 5},
        lambda: rows(
            "edit_effects", "step == 4 and later_step == 5 and descendant and changed.notna()"
        ),
    ),
    "edit_reach": (
        {"measure": "Graded", "relation": "reads it", "distance": 2},
        lambda: rows("edit_effects", "operand and later_step - step == 2"),
    ),
    "answer_settling": (
        {"prefill": "first steps only", "position": -4},
        lambda: rows("interventions", "kind == 'truncate' and position == -4 and changed"),
    ),
    "stage_formation": ({"measure": "a fetched operand", "layer": 4}, lambda: rows("stage_lens")),
    "instruction_and_stop": (
        {"measure": "stop", "target": "written", "layer": 5},
        lambda: rows("stage_lens"),
    ),
    "due_or_written": (
        {"measure": "Wrong fetches", "target": "written", "layer": 5},
        lambda: rows("stage_lens", "~right"),
    ),
    "lens_by_step": ({"target": "decoy", "step": 6, "layer": 2}, lambda: rows("lens", "step == 6")),
    "value_formation": (
        {"measure": "The top choice", "target": "expected", "layer": 5},
        lambda: rows("lens", "target == 'expected' and layer == 5 and rank == 0"),
    ),
    "answer_formation": (
        {"measure": "The top choice", "target": "expected", "layer": 5},
        lambda: rows(
            "answer_lens", "step.isna() and target == 'expected' and layer == 5 and rank == 0"
        ),
    ),
    "written_or_true": (
        {"measure": "Step values", "target": "expected", "layer": 2},
        lambda: rows("lens", "diverging_logprob.notna()"),
    ),
    "answer_by_step": (
        {"target": "written", "position": 0},
        lambda: rows("answer_lens", "position == 0 and target == 'written'"),
    ),
    "attention_by_layer": (
        {"measure": "steps shuffled", "layer": 1},
        lambda: rows("answer_attention", "shuffled_mass.notna()"),
    ),
    "attention_by_position": (
        {"position": -4, "layer": 1},
        lambda: rows("answer_attention", "position == -4"),
    ),
    "attention_drop": (
        {"measure": "steps in order", "verdict": "context dependent"},
        lambda: rows("verdicts", "verdict == 'context dependent' and attention_drop.notna()"),
    ),
    "operand_attention": ({"measure": "a true operand", "layer": 1}, _with_operands),
    "heads": (
        {"measure": "To its instruction", "layer": 1, "head": 1},
        lambda: rows("head_attention"),
    ),
    "attention_at_stop": (
        {"measure": "stops early", "layer": 2},
        lambda: rows("boundary_attention", "position == 0 and cause == 'stopped_early'"),
    ),
    "necessity_associations": (
        {"association": "raw", "outcome": "Deleted, graded", "signal": "answer attention best"},
        _tested(standard, "steps", "delete_score.notna()"),
    ),
    "stopping_associations": (
        {
            "association": "raw",
            "outcome": "The response under-executes",
            "signal": "next instruction late",
        },
        lambda: rows("boundary_attention", "cause != 'cut_off'"),
    ),
}
_MECHANISM = {
    "lens_comparison": (
        {"measure": "The top choice", "lens": "tuned", "layer": -1},
        lambda: rows("lens", "lens == 'tuned'", mechanism),
    ),
    "value_probes": (
        {"target": "written value", "series": "value", "layer": 2},
        _tested(mechanism, "activations", "role == 'value'"),
    ),
    "error_probes": (
        {"target": "wrong", "series": "value", "layer": 2},
        _tested(mechanism, "activations", "role == 'value'"),
    ),
    "answer_only_probes": (
        {"target": "step 1 value", "series": "answer", "layer": 2},
        _tested(mechanism, "activations", "prompt == 'answer_only'"),
    ),
    "early_warning": (
        {"when": "fetch, now", "signal": "attention"},
        _tested(mechanism, "decision_tokens", "stage == 'fetch'"),
    ),
}
_ATTRIBUTED = {
    "knockout": (
        {"blocked": "operands, top heads"},
        _tested(attributed, "knockout", "head_set == 'top'"),
    ),
    "patching": (
        {"span": "input", "kind": "counterfactual", "layer": -1},
        lambda: rows("patching", "span == 'input' and layer == -1", attributed),
    ),
    "graph_recovery": (
        {"graph": "attribution", "edges": "all edges"},
        _tested(attributed, "dependencies", "step.notna()"),
    ),
    "graph_by_distance": (
        {"graph": "attribution", "by": "distance", "level": 1},
        _tested(attributed, "dependencies", "step - source == 1"),
    ),
    "necessity_prediction": (
        {"outcome": "Graded", "from": "the model's own graph"},
        _tested(attributed, "steps", "edit_score.notna()"),
    ),
    "graded_by_position": (
        {"measure": "Deletion with no generation, graded", "position": 0},
        lambda: rows("graded", "position == 0", attributed),
    ),
    "dependency_matrix": ({"method": "knockout", "step": 3, "source": 1}, _longest_knocked_out),
    "used_graph": (
        {"method": "knockout", "against": "True operands", "edges": "all edges"},
        _tested(attributed, "dependencies", "method == 'knockout'"),
    ),
    "fetch_heads": (
        {"layer": 2, "head": 1},
        lambda: rows("head_effects", "split == 'dev'", attributed),
    ),
    "fetch_curve": (
        {"test": "These heads barred", "head_set": "top heads", "heads": "1"},
        _tested(
            attributed,
            "barred_fetches",
            "test == 'removed' and head_set == 'top' and heads == 1 and fetched",
        ),
    ),
    "pointing": (
        {"outcome": "steps broken", "heads": "top heads"},
        _tested(attributed, "pointed_fetches", "right_before"),
    ),
    "value_origins": (
        {"role": "answer", "part": "heads", "layer": 2},
        lambda: rows("logit_attribution", "role == 'answer'", attributed),
    ),
    "necessity_from_graph": (
        {"outcome": "Answer changed", "from": "the model's own graph"},
        _tested(attributed, "steps", "edit_changed.notna()"),
    ),
}
_CYCLED = {
    "stop_hazard": (
        {"prompt": "as asked", "step": 1},
        lambda: rows("stop_choices", "prompt == 'as_asked' and step == 1 and stopped", repaired),
    ),
    "stop_causes": (
        {"prompt": "as asked", "source": "next line"},
        _tested(repaired, "stop_choices", "stopped"),
    ),
    "repair": (
        {"measure": "right answer", "condition": "guided"},
        lambda: rows("reruns", "correct", repaired),
    ),
    "error_stages": ({}, lambda: rows("problems", "execution == 'under'", repaired)),
    "cycle_heads": (
        {"stage": "instruction", "layer": 2, "head": 1},
        lambda: rows("stage_effects", "split == 'dev'", repaired),
    ),
    "instruction_curve": (
        {"test": "These heads barred", "head_set": "top heads", "heads": "0"},
        _tested(repaired, "barred_instructions", "fetched"),
    ),
}
_BY_RUN = {standard: _STANDARD, mechanism: _MECHANISM, attributed: _ATTRIBUTED, repaired: _CYCLED}
#: Each figure's mark, with the run that it is tried on.
MARKS = {name: (run, *mark) for run, marks in _BY_RUN.items() for name, mark in marks.items()}
