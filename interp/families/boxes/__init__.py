"""Things that are put into, moved between and swapped among boxes."""
