"""Static analysis of a submission's source. It runs no student code, so the judge may use it."""
