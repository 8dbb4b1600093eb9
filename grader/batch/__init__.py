"""Grades a whole class: selects the submissions to run, and distributes them to workers."""
