"""Can an early stop be seen coming?"""

from shared_run import publish

publish(tables=["warning_scores", "stop_hazard"], figures=["early_warning", "stop_hazard"])
