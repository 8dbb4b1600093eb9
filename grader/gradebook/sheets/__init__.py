"""Reads spreadsheets from an LMS or from staff, and builds the grade file to upload to an LMS."""
