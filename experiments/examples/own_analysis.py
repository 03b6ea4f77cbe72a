"""A new analysis with a figure: the size of each MLP's output. Arguments: MODEL FAMILY."""

import sys

import plotly.express as px

import interp


def mlp_norms(model, traces):
    sites = [f"blocks.{layer}.hook_mlp_out" for layer in range(model.layers)]
    outputs = model.read(traces, sites, interp.at(part="before_value"))
    for trace, read in zip(traces, outputs, strict=True):
        for layer, site in enumerate(sites):
            for norm in read[site].float().norm(dim=-1):
                yield {"problem_id": trace.problem.id, "layer": layer, "norm": norm}


def by_layer(run):
    means = run.table("mlp_norms").groupby("layer", as_index=False)["norm"].mean()
    return px.line(means, "layer", "norm", markers=True, log_y=True)


analysis = interp.Analysis("mlp_norms", mlp_norms, figures={"mlp_norm_by_layer": by_layer})

if __name__ == "__main__":
    name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-360M-Instruct"
    family = sys.argv[2] if len(sys.argv) > 2 else "arithmetic"
    run = interp.run(model=name, family=family, steps=3, n=2, analyses=[analysis])
    print(run.table("mlp_norms").groupby("layer")["norm"].mean(), run.path / "report.html")
