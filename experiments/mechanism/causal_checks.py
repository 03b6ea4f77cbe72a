"""Which spans, at which layers, does a step depend on?"""

from shared_run import publish

publish(tables=["knockout_effects", "patching_effects"])
