"""Tests that run a sandbox, a kernel or the command line."""
