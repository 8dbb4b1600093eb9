"""The interface for starting a runner process, and its unconfined implementation."""
