"""Unit tests of grader.values."""
