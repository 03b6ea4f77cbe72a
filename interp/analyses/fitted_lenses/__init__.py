"""Lenses that are fitted on the dev problems, and read on the test problems."""

from interp.analyses.builtin import Builtin

TUNED = Builtin(
    "tuned_lens",
    needs=("lens",),
    requires=("internals",),
    work=(),
)
JACOBIAN = Builtin(
    "jacobian_lens",
    needs=("lens",),
    requires=("internals",),
    work=(),
)
