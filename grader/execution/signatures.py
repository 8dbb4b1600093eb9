"""Reads a function's signature without requiring that its annotations can be evaluated."""

import inspect
import sys
from typing import Any


def get_signature(function: Any) -> inspect.Signature:
    """Return the signature of `function`, even if an annotation has an undefined name.

    From Python 3.14, `inspect.signature` by default raises on such an annotation.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
