"""Moved."""

from interp.analyses.framework.responses import RERUNS, RESPONSES, rerun_rows

__all__ = ["RERUNS", "RESPONSES", "rerun_rows"]
