"""Unit tests of grader.marking."""
