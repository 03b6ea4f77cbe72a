"""The studies, tables and figures of docs/findings.md."""
