"""Unit tests of grader.execution."""
