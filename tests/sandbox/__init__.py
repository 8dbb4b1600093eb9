"""Unit tests of grader.sandbox."""
