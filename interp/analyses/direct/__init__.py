"""What writing steps gains over answering at once."""

from interp.analyses.builtin import Builtin

ANALYSIS = Builtin(
    "direct",
    work=(),
)
