"""Generates cases and judges a submission's results. Only a ScriptExecutor runs student code."""
