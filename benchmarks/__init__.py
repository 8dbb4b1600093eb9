"""Benchmarks of the grader, nbgrader and Otter. Run them with `python3 run.py benchmark`."""
