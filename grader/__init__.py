"""An autograder for mathematical machine-learning homework."""

__version__ = "0.3.0.dev0"
