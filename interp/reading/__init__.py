"""Answers, numbers and sentences in a response. Nothing here needs torch."""
