"""Imports slow libraries before a runner starts, so that the imports count toward no timeout."""

import contextlib
import functools
import gc
import importlib
import tempfile

from grader.execution.runner.versions import get_installed_versions
from grader.sandbox.linux import seccomp

_PRELOAD_MODULE_BY_LIBRARY = {"matplotlib": "grader.execution.runner.headless_plots"}


def preload_common_resources() -> None:
    """Cache the modules, package versions and seccomp filter that every runner needs."""
    for library in "numpy.random", "encodings.utf_8_sig":
        preload_library(library)
    get_installed_versions(())
    seccomp.build_base_filter()


@functools.cache
def preload_library(library: str) -> None:
    gc.disable()  # Almost all objects that an import creates are long-lived.
    if library == "ipykernel":
        from grader.execution.runner.kernel import initialize_shell

        with tempfile.TemporaryDirectory() as profile_directory:
            initialize_shell(profile_directory)
        # ZeroMQ imports this module when a kernel creates its first stream.
        preload_library("tornado.platform.asyncio")
    else:
        with contextlib.suppress(Exception):  # The import in student code reports the error.
            importlib.import_module(_PRELOAD_MODULE_BY_LIBRARY.get(library, library))
    gc.freeze()
    gc.enable()
