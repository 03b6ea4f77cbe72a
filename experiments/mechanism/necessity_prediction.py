"""Can one forward pass tell which steps are necessary?"""

from shared_run import publish

publish(tables=["prediction_scores"], figures=["necessity_prediction"], study="prediction")
