"""Can an early stop be seen coming?"""

from shared_run import publish

publish(tables=["warning_scores", "stop_hazard", "findings"], figures=["early_warning"])
