"""Builds the command line and environment variables of an interpreter that runs student code."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from grader.common.paths import PACKAGE_DIRECTORY
from grader.execution.launch.environment import PythonEnvironment

# Prevents infinite recursion when a submission itself runs `grader check`.
IN_RUNNER_VARIABLE = "GRADER_RUNNER"
RUNNER_ENVIRONMENT_VARIABLES = {
    IN_RUNNER_VARIABLE: "1",
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONBREAKPOINT": "0",
    "USER": "student",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # joblib must use threads, since its worker processes could not import the submission.
    "JOBLIB_MULTIPROCESSING": "0",
    "MALLOC_ARENA_MAX": "2",
    "MPLBACKEND": "module://grader.execution.runner.headless_plots",
}

# Variables that an interpreter may need in order to start, and to compute correctly on this CPU.
_INHERITED_VARIABLES = ("SYSTEMROOT", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")

# Imports `grader` from its package directory. The parent directory stays off `sys.path`, since it
# may be a checkout that contains the oracles.
_BOOTSTRAP_SCRIPT = """
import importlib.util, runpy, sys
package, module, *sys.path[:] = sys.argv[1:]
spec = importlib.util.spec_from_file_location("grader", package + "/__init__.py")
sys.modules["grader"] = importlib.util.module_from_spec(spec)
runpy.run_module(module, run_name="__main__")
"""


def build_command(module_name: str, environment: PythonEnvironment) -> list[str]:
    return [
        environment.executable,
        "-P",
        "-c",
        _BOOTSTRAP_SCRIPT,
        str(PACKAGE_DIRECTORY),
        module_name,
        *environment.library_directories,
    ]


def build_environment_variables(environment: PythonEnvironment) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ}
    search_path = os.pathsep.join([str(Path(environment.executable).parent), os.defpath])
    # Without a persistent cache, matplotlib would rebuild its font list in every process.
    font_cache_directory = user_cache_path("grader", appauthor=False) / "matplotlib"
    return (
        RUNNER_ENVIRONMENT_VARIABLES
        | inherited
        | {"PATH": search_path, "MPLCONFIGDIR": str(font_cache_directory)}
    )
