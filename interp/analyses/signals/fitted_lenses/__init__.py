"""Lenses that are fitted on the dev problems, and read on the test problems."""

from interp.analyses.framework.builtin import Builtin
from interp.analyses.signals.fitted_lenses.measure import JACOBIAN_WORK, TUNED_WORK

TUNED = Builtin(
    "tuned_lens",
    needs=("lens",),
    requires=("internals",),
    work=TUNED_WORK,
)
JACOBIAN = Builtin(
    "jacobian_lens",
    needs=("lens",),
    requires=("internals",),
    work=JACOBIAN_WORK,
)
