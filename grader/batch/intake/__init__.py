"""Splits a bulk download into attempts, and stores the attempts in the results directory."""
