"""Runs scripts against a student's code, and treats every response as untrusted.

    judge's process                         sandbox
    proxy/  ── messages of protocol.py ──▶  runner/  loads the submission
                                            and runs the script

`launch/` has the interface for starting a runner, and `grader.sandbox` has the back ends that
confine one. `script.py` defines scripts and their results. `interpreter.py` executes a script: in
the runner for a student's code, and in the judge's process for an author's code. `syntax/` splits a
submission into statements and selects the definitions to grade, `dependencies/` analyses what they
depend on, and `restrictions/` detects forbidden and missing constructs at run time.
"""
