"""Which written steps the answer depends on."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "necessity",
    work=(),
    prefills=("identity", "delete", "only", "shuffle", "edit"),
)
