"""Writes gradebook.csv, the class page and the students' result files."""
