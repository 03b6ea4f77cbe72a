"""A new analysis: the size of each MLP's output. Arguments: MODEL FAMILY.

It adds a table, a signal to the associations, a claim to the conclusion, a figure, and a panel to
the trace explorer.
"""

import sys

import plotly.express as px

import interp


def mlp_norms(model, traces):
    sites = [f"blocks.{layer}.hook_mlp_out" for layer in range(model.layers)]
    outputs = model.read(traces, sites, interp.at(part="before_value"))
    for trace, read in zip(traces, outputs, strict=True):
        for layer, site in enumerate(sites):
            for step, norm in zip(trace.steps, read[site].float().norm(dim=-1), strict=True):
                row = {"step": step.number, "layer": layer, "norm": norm}
                yield {"problem_id": trace.problem.id, **row}


def grows_with_depth(run):
    norms = run.table("mlp_norms").pivot(index=["problem_id", "step"], columns="layer")["norm"]
    steps = (norms.iloc[:, -1] > norms.iloc[:, 0]).reset_index(name="grows")
    statement = "the last MLP writes more than the first"
    yield interp.Claim.of_mean(
        "mlp_growth", statement, steps, "grows", cases="steps", control=0.5, topic="inside"
    )


def by_layer(run):
    means = run.table("mlp_norms").groupby("layer", as_index=False)["norm"].mean()
    return px.line(means, "layer", "norm", markers=True, log_y=True)


analysis = interp.Analysis(
    "mlp_norms",
    mlp_norms,
    needs=["necessity"],
    signals=[interp.Signal("mlp_norm", "mlp_norms.norm", words="the size of the MLP's output")],
    claims=grows_with_depth,
    figures={"mlp_norm_by_layer": by_layer},
    panels=[interp.Panel("Size of each MLP's output", "mlp_norms", "lines")],
)

if __name__ == "__main__":
    name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
    family = sys.argv[2] if len(sys.argv) > 2 else "arithmetic"
    run = interp.run(model=name, family=family, steps=3, n=8, analyses=[analysis])
    print(run.table("mlp_norms").groupby("layer")["norm"].mean(), run.path / "report.html")
