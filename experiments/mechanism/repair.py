"""What does guiding the stages' heads mend, and what does it break?"""

from shared_run import publish

publish(tables=["repair_effects", "repair_tuning"])
