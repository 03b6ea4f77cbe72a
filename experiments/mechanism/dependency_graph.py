"""Does attention recover the true dependency graph, and do those heads matter?"""

from shared_run import publish

publish(
    tables=["graph_scores", "head_ranking", "graph_cause", "findings"], figures=["graph_recovery"]
)
