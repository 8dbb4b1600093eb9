"""Unit tests of grader.gradebook."""
