"""Unit tests of grader.batch."""
