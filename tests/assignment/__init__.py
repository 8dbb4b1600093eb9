"""Unit tests of grader.assignment."""
