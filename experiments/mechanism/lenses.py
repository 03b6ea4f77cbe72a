"""Do the tuned and the Jacobian lens see values earlier than the logit lens?"""

from shared_run import publish

publish(tables=["lens_comparison"])
