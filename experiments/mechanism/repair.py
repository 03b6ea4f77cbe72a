"""Can an early stop be prevented, and at what cost?"""

from shared_run import publish

publish(tables=["repair_effects", "repair_tuning"])
