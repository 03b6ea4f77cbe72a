"""In which layers values and the answer can be read from the residual stream."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "lens",
    requires=("internals",),
    work=(),
)
