"""Unit tests of grader.reports."""
