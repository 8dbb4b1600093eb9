"""Packages an assignment as a kit for students, or as a Gradescope autograder."""
