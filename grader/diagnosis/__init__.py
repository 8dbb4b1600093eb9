"""Explains failed checks. The judge never imports this package, so it cannot affect a score."""
