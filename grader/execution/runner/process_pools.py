"""Configures `multiprocessing` and `ProcessPoolExecutor` to work in a runner.

The sandbox denies the socket that the `forkserver` start method needs, and a spawned interpreter
could not import the student's functions. Every start method is therefore mapped to `fork`.
"""

import multiprocessing.context
import os
import sys
from typing import Any

# `Pool()` starts one process per CPU, which would exceed `limits.processes` on a large host.
_REPORTED_CPU_COUNT = 4


def configure_multiprocessing() -> None:
    if sys.platform == "win32":
        return
    # No public API changes what `get_context` returns, so private attributes are patched.
    context_module: Any = multiprocessing.context
    context_by_method = context_module._concrete_contexts
    context_by_method.update(dict.fromkeys(context_by_method, context_by_method["fork"]))
    context_module._default_context._default_context = context_by_method["fork"]
    for function_name in {"cpu_count", "process_cpu_count"} & vars(os).keys():
        setattr(os, function_name, lambda: _REPORTED_CPU_COUNT)
