"""Reads and inspects submitted files and archives in memory, without extracting them to disk."""
