"""Decides which checks need manual review, and why."""
