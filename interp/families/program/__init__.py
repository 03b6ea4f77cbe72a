"""Small Python programs, traced line by line."""
