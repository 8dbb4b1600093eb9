"""Implements `grader doctor`, which probes each sandbox backend and reports the results."""

import textwrap
from collections.abc import Callable

from grader.common.paths import BUNDLED_SECRET_PATHS
from grader.execution.launch.base import SandboxUnavailableError
from grader.execution.launch.environment import PythonEnvironment
from grader.sandbox.backends import BACKEND_NAMES, get_setup_instructions, open_and_probe_backend
from grader.sandbox.image import ImageNotBuiltError, ensure_runner_image, find_engine


def diagnose_backends(on_notice: Callable[[str], None], may_build: Callable[[str], bool]) -> bool:
    """Probe each backend, report the results to `on_notice`, and return whether any is usable.

    A missing container image is built only if `may_build(base_image)` returns True.
    """
    usable_backends, is_image_missing = list[str](), False
    for name in BACKEND_NAMES:
        try:
            if name == "container":
                ensure_runner_image(
                    find_engine(), [], PythonEnvironment.from_current_process(), may_build
                )
            sandbox, report = open_and_probe_backend(
                name, BUNDLED_SECRET_PATHS, [], PythonEnvironment.from_current_process()
            )
        except ImageNotBuiltError:
            on_notice(f"{name}: not tried. To build its image, run: grader doctor --build\n")
            is_image_missing = True
            continue
        except SandboxUnavailableError as error:
            on_notice(f"{name}: cannot run: {error}")
        else:
            sandbox.close()
            on_notice(f"{name}: {'does not hold' if report.violations else 'holds'}")
            for guarantee, is_satisfied in report.result_by_guarantee.items():
                on_notice(f"  {'yes' if is_satisfied else 'NO '}  {guarantee}")
            usable_backends += [] if report.violations else [name]
        if name not in usable_backends:
            on_notice(textwrap.indent(get_setup_instructions(name), "  "))
        on_notice("")
    on_notice(_describe_auto_backend(usable_backends, is_image_missing))
    return bool(usable_backends)


def _describe_auto_backend(usable_backends: list[str], is_image_missing: bool) -> str:
    """Describe the backend that `open_sandbox("auto", ...)` would select."""
    if not usable_backends:
        action = "build the image and try container" if is_image_missing else "refuse to run"
        return f"`grader batch` will {action}."
    first_backend, *other_backends = usable_backends
    prediction = f"`grader batch` will use {first_backend}."
    if first_backend == "container" and other_backends:
        prediction += (
            f" If a rubric's `packages` or --python need an image that is not built, it will use "
            f"{other_backends[0]}, unless you pass `--sandbox container`."
        )
    return prediction
