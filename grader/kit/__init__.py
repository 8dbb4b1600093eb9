"""The precheck that students run. This package is distributed to them, and contains no oracle."""
