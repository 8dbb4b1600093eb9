"""Unit tests of grader.authoring."""
