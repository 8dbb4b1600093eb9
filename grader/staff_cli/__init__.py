"""The CLI commands for staff. A kit does not include this package."""
