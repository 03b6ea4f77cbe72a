"""For each figure of the standard run: one mark, and the problems behind it by a plain query."""

from tests.report.runs import standard


def rows(name, query="step == step"):
    """A table's rows, with their problems' lengths and causes, and each step's position."""
    table = standard().read(name)
    if name not in ("problems", "verdicts"):
        last = standard().read("steps").dropna(subset="start").groupby("problem_id")["step"].max()
        table["position"] = table["step"] - table["problem_id"].map(last)
        causes = standard().read("problems").set_index("problem_id")["under_cause"]
        table["cause"] = table["problem_id"].map(causes)
    return set(table[table.eval(query, engine="python").fillna(False)]["problem_id"])


def _on_test(names):
    return names & rows("problems", "split == 'test'")


def _with_operands():
    steps = standard().read("steps").dropna(subset="start")
    return set(steps[steps["operands"].map(len) > 0]["problem_id"]) & rows("step_attention")


#: By figure: the columns of its numbers that pick the mark, and the problems that it must list.
MARKS = {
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
        lambda: rows(
            "interventions", "kind == 'edit' and position < 0 and ~predicted_change and changed"
        ),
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
    "lens_by_step": ({"target": "decoy", "step": 6, "layer": 2}, lambda: rows("lens", "step == 6")),
    "value_formation": (
        {"measure": "Stays the top choice", "target": "expected", "layer": 5},
        lambda: rows("lens", "target == 'expected' and layer == 5 and rank == 0"),
    ),
    "answer_formation": (
        {"measure": "Stays the top choice", "target": "expected", "layer": 5},
        lambda: rows(
            "answer_lens", "step.isna() and target == 'expected' and layer == 5 and rank == 0"
        ),
    ),
    "answer_by_step": (
        {"measure": "Probability", "target": "written", "position": 0},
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
        lambda: _on_test(rows("steps", "delete_score.notna()")),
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
