"""The earlier declaration of a built-in analysis, until each is an ordinary one."""

from typing import Any

from interp.analyses.framework.analysis import Analysis


def Builtin(name: str, **old: Any) -> Analysis:
    def summarize(tables: Any) -> dict[str, Any]:
        derived = {key: compute(tables) for key, compute in old.get("derived", {}).items()}
        for result in old.get("results", ()):
            derived[result.name] = result.table(tables.including(derived))
        if "verdicts" in old and "steps" in tables:
            derived["verdicts"] = old["verdicts"](tables)
        return derived

    return Analysis(
        name,
        old.get("work"),
        needs=old.get("needs", ()),
        requires=old.get("requires", ()),
        summarize=summarize,
        rates=(*old.get("rates", ()), *old.get("compared", ())),
        signals=old.get("signals", ()),
        figures={c.name: c for c in (*old.get("charts", ()), *old.get("comparisons", ()))},
    )
