"""Sandbox backends, which start a runner in isolation. Linux-only code is in `linux/`."""
