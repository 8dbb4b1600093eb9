"""Unit tests of grader.submissions."""
