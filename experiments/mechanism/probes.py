"""Which values, and which errors, can be read linearly from the residual stream?"""

from shared_run import publish

publish(tables=["probe_scores"], figures=["value_probes", "error_probes", "answer_only_probes"])
