"""The entry point and result format of the Gradescope autograder."""
