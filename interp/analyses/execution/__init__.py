"""How far the model follows a procedure, and where it first goes wrong."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "execution",
    work=(),
)
