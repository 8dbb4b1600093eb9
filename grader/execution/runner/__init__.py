"""The runner: loads a submission inside the sandbox and executes the judge's scripts on it.

The runner decides no verdict. Student code runs in the same process, so the judge treats every
message from the runner as untrusted.
"""
