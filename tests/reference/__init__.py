"""Unit tests of the bundled reference solutions."""
