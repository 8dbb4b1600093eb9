"""Formats a result as an HTML page, as terminal text, or for GitHub, Classroom 50 and JUnit."""
