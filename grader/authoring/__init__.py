"""Tools for an assignment's author: creating, validating, auditing and releasing an assignment."""
