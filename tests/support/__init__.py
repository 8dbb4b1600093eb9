"""Factories, drivers and markers that several test modules share."""
