"""Relative paths in the assignment that the `starter_assignment` fixture writes."""

CHECKS_PATH = "rubrics/small/checks.py"
HANDOUT_PATH = "submissions_template/small/handout.md"
REFERENCE_PATH = "reference/small/solution.py"
RUBRIC_PATH = "rubrics/small/rubric.toml"
