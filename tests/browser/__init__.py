"""Tests that open the generated pages in Chromium."""
