"""Unit tests of grader.diagnosis."""
