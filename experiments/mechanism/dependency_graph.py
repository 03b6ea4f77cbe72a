"""Does attention recover the true dependency graph, and do those heads matter?

A model that names the wrong operands does not follow the true graph. So the same problems are also
read with correct traces in place of its own.
"""

from pathlib import Path

from shared_run import publish

import interp

own = publish(tables=["graph_scores", "head_ranking", "graph_cause"], figures=["graph_recovery"])


def correct_trace(algorithm: str, x: str, y: str, expected: list[str]) -> str:
    value = {f"S{index}": text for index, text in enumerate([x, y, *expected], 1)}
    lines = []
    for step in algorithm.splitlines()[3:-1]:
        name, _, left, symbol, right = step.split()[2:]
        lines.append(f"{step} = {value[left]} {symbol} {value[right]} = {value[name]}")
    return "\n".join([*lines, f"<answer>{expected[-1]}</answer>"])


expected = own.table("steps").groupby("problem_id")["expected"].agg(list)
problems = own.table("problems").head(120).join(expected, on="problem_id", lsuffix="_result")
problems["response"] = [
    correct_trace(row.algorithm, row.x, row.y, row.expected) for row in problems.itertuples()
]
given = Path("runs/correct-traces.jsonl")
problems[["algorithm", "x", "y", "look_back", "response"]].to_json(
    given, orient="records", lines=True
)
correct = interp.run(
    out="runs/correct-traces",
    data=given,
    given_responses=True,
    examples=2,
    analyses="graph",
    limits=dict.fromkeys(["prefills", "attention", "boundaries", "knockout", "silencing"], 0),
)
scores = correct.table("graph_scores").query("evidence == 'attention'")
scores.to_csv("data/mechanism/graph_scores_correct_traces.csv", index=False, float_format="%.4g")
print(correct.table("head_ranking").query("rank <= 3").to_string(index=False))
