"""The one run that the scripts in this folder read. The first of them to be called does it."""

from collections.abc import Sequence
from pathlib import Path

import interp

STUDY = Path(__file__).parents[1] / "studies" / "mechanism.toml"
OUT = Path("runs/mechanism")


def publish(tables: Sequence[str], figures: Sequence[str]) -> interp.Run:
    """Save result tables to data/mechanism and figures to docs/figures."""
    run = interp.Run(OUT) if (OUT / "summary.json").exists() else interp.run(STUDY, out=OUT)
    for name in tables:
        table = run.table(name) if name in run.tables else run.figure_data(name)
        table.to_csv(path := f"data/mechanism/{name}.csv", index=False, float_format="%.4g")
        print(path)
    for name in figures:
        run.figure(name).write_image(path := f"docs/figures/{name}.png", width=900)
        print(path)
    return run
