"""Tests that open the files that earlier releases stored."""
