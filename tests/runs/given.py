"""A file of procedures with responses, so that a tiny random model has traces to read."""

import json

from interp.families.arithmetic.suites import bounded_problems, published_row


def write_given(path, n=6):
    """Every third response stops a step early."""
    rows = []
    for index, problem in enumerate([*bounded_problems(4, 2, n, 0), *bounded_problems(5, 3, n, 0)]):
        lines = problem.solution().splitlines()
        if index % 3 == 0:
            lines[-2:] = [f"<answer>{lines[-3].split()[-1]}</answer>"]
        rows.append(published_row(index, problem.data) | {"response": "\n".join(lines)})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
