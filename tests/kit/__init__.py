"""Unit tests of grader.kit."""
