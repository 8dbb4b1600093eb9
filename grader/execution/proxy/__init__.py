"""The judge's proxy for a submission, which loads it in a sandbox and executes scripts on it."""
