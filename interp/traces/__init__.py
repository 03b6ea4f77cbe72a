"""Reading a response: its answer, its steps and their spans. Pure text work."""
