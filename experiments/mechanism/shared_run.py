"""The runs that the scripts in this folder read. The first to need a study's run does it."""

from collections.abc import Sequence
from pathlib import Path

import interp

STUDIES = Path(__file__).parents[1] / "studies"


def publish(tables: Sequence[str], study: str = "mechanism") -> interp.Run:
    """Save result tables as CSV beside the run. The run's report has their figures."""
    out = Path("runs") / study
    finished = (out / "summary.json").exists()
    run = interp.Run(out) if finished else interp.run(STUDIES / f"{study}.toml", out=out)
    for name in tables:
        table = run.table(name) if name in run.tables else run.figure_data(name)
        table.to_csv(path := f"{out}-{name}.csv", index=False, float_format="%.4g")
        print(path)
    return run
