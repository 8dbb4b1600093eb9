"""Unit tests of grader.judge."""
