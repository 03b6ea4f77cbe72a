"""The tables and figures that the docs show of the default study, which `make run` does too."""

import interp

run = interp.run(out="runs/default")
rates = run.table("rates").query("by == 'all'")[["measure", "estimate", "low", "high", "n"]]
for name, table in {"rates": rates, "associations": run.table("associations")}.items():
    table.to_csv(f"data/default_{name}.csv", index=False, float_format="%.4g")
for name in ("lens_by_step", "necessity_by_position"):
    run.figure(name).write_image(f"docs/figures/{name}.png", width=900)
