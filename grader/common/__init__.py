"""Utility modules that several packages share."""
