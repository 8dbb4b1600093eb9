"""Unit tests of grader.common."""
