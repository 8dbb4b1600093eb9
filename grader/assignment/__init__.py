"""The assignment model, and its loading from the rubric, reference and template directories."""
