"""Finds a container engine, and builds the runner's image when it is missing or out of date."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from grader.common.atomic_write import write_tree
from grader.common.paths import BUNDLED_DIRECTORY, PACKAGE_DIRECTORY
from grader.execution.launch.base import SandboxUnavailableError
from grader.execution.launch.environment import PythonEnvironment

# An engine's default ulimits can exceed the hard limits of a restricted host.
ULIMIT_OPTIONS = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096")
_COPY_INSTRUCTION_PATTERN = re.compile(r"(?m)^COPY grader/(\S+) /opt/runner/")


class ImageNotBuiltError(Exception):
    """Raised when the runner's image is missing and `may_build` returns False."""


def find_engine() -> str:
    """Return the engine in GRADER_ENGINE, or else the first of Podman and Docker that responds.

    Raise SandboxUnavailableError if no candidate responds.
    """
    configured_engine = os.environ.get("GRADER_ENGINE")
    failure_reasons = []
    for engine in [configured_engine] if configured_engine else ["podman", "docker"]:
        if not shutil.which(engine):
            failure_reasons.append(f"{engine} is not installed")
        elif _try_run_command(engine, "ps"):
            return engine
        else:
            failure_reasons.append(f"{engine} is installed, but `{engine} ps` fails or times out")
    raise SandboxUnavailableError("; ".join(failure_reasons))


def ensure_runner_image(
    engine: str,
    packages: Sequence[str],
    environment: PythonEnvironment,
    may_build: Callable[[str], bool] = lambda _: True,
) -> str:
    """Return the tag of a runner image with the versions of `environment`, building it if missing.

    The tag is a digest of all build inputs. `may_build` receives the name of the base image, which
    a build may download. Raise ImageNotBuiltError if `may_build` returns False.
    """
    context = read_build_context()
    context["constraints.txt"] = environment.build_constraints(
        context["constraints.txt"].decode(), packages
    )
    base_image = (
        os.environ.get("GRADER_BASE_IMAGE")
        or f"docker.io/library/python:{environment.python_version}-slim"
    )
    arguments = [
        f"--build-arg=PACKAGES={' '.join(packages)}",
        f"--build-arg=BASE_IMAGE={base_image}",
    ]
    digest = hashlib.sha256(repr((sorted(context.items()), arguments)).encode()).hexdigest()
    tag = f"localhost/grader-runner:{digest[:16]}"
    if not _try_run_command(engine, "image", "inspect", tag):
        if not may_build(base_image):
            raise ImageNotBuiltError
        print("Building the runner's image. This takes a few minutes, once.", file=sys.stderr)
        _build_image(engine, context, ["--target=runner", f"--tag={tag}", *arguments])
    return tag


def read_build_context() -> dict[str, bytes]:
    """Read only the files that the runner's image needs, so that the engine receives no oracle."""
    path_by_name = {name: BUNDLED_DIRECTORY / name for name in ("Dockerfile", "constraints.txt")}
    for source in _COPY_INSTRUCTION_PATTERN.findall(path_by_name["Dockerfile"].read_text("utf-8")):
        pattern = source if source.endswith(".py") else f"{source}/**/*.py"
        path_by_name |= {
            f"grader/{path.relative_to(PACKAGE_DIRECTORY).as_posix()}": path
            for path in PACKAGE_DIRECTORY.glob(pattern)
        }
    return {name: path.read_bytes() for name, path in path_by_name.items()}


def _build_image(engine: str, context: dict[str, bytes], arguments: list[str]) -> None:
    extra_options = shlex.split(os.environ.get("GRADER_BUILD_OPTIONS", ""))
    with tempfile.TemporaryDirectory() as context_directory:
        write_tree(Path(context_directory), context)
        command = [engine, "build", *ULIMIT_OPTIONS, *arguments, *extra_options, context_directory]
        process = subprocess.run(command, capture_output=True, errors="replace", check=False)
    if process.returncode != 0:
        raise SandboxUnavailableError(f"building its image failed: {process.stderr.strip()[-600:]}")


def _try_run_command(*command: str) -> bool:
    """Run `command`, and return whether it exits with status 0 before the timeout."""
    try:
        return subprocess.run(command, capture_output=True, timeout=60, check=False).returncode == 0
    except subprocess.TimeoutExpired:
        return False
