"""Opens a sandbox backend by name, or selects the first one that passes the isolation probe."""

import os
import sys
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from grader.common.errors import UserError
from grader.execution.launch.base import Sandbox, SandboxUnavailableError
from grader.execution.launch.environment import PythonEnvironment
from grader.sandbox.container import ContainerSandbox
from grader.sandbox.forked import ForkedSandbox
from grader.sandbox.image import ImageNotBuiltError
from grader.sandbox.probe import CANARY_VARIABLE, ProbeReport, probe_sandbox

BACKEND_NAMES = ("namespace", "container", "restricted")

_APPARMOR_SYSCTL_PATH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_INSTRUCTIONS = """\
Ubuntu lets only programs with an AppArmor profile use user namespaces. Give this Python one:
  echo 'abi <abi/4.0>, profile grader "{python}" flags=(unconfined) {{ userns, }}' |
    sudo tee /etc/apparmor.d/grader
  sudo apparmor_parser -r /etc/apparmor.d/grader"""
_NAMESPACE_INSTRUCTIONS = """\
Allow user namespaces:
  sudo sysctl user.max_user_namespaces=15000
  sudo sysctl kernel.unprivileged_userns_clone=1    (where the kernel has that setting)
Inside a container they are usually forbidden, so use `restricted` there."""
_CONTAINER_INSTRUCTIONS = """\
Install and start an engine, then run `grader doctor` again:
  Debian, Ubuntu:  sudo apt install podman uidmap
  macOS:           brew install podman && podman machine init && podman machine start
  Windows:         winget install Docker.DockerDesktop, and start it
Rootless Podman needs the cpu, memory and pids controllers delegated (systemd 252 or newer).
Where the base image cannot be pulled, name another in GRADER_BASE_IMAGE."""
_RESTRICTED_INSTRUCTIONS = """\
For an ordinary user it needs Linux 6.2 or newer, with `landlock` in /sys/kernel/security/lsm.
Root can do without Landlock on a throw-away host. Close the files yourself, and do not pass --seed:
  chmod -R go= ASSIGNMENT SUBMISSIONS OUT; chmod o-w /tmp /var/tmp /dev/shm"""


def open_and_probe_backend(
    backend_name: str,
    secret_paths: Sequence[Path],
    packages: Sequence[str],
    environment: PythonEnvironment,
    may_build: bool = True,
) -> tuple[Sandbox, ProbeReport]:
    """Open the backend `backend_name`, and return it with the report of its isolation probe.

    Raise SandboxUnavailableError if the backend cannot run. Raise ImageNotBuiltError if its
    container image is missing and `may_build` is False.
    """
    os.environ[CANARY_VARIABLE] = "1"
    sandbox = (
        ContainerSandbox(packages, environment, may_build)
        if backend_name == "container"
        else ForkedSandbox(backend_name, secret_paths, environment)
    )
    try:
        return sandbox, probe_sandbox(sandbox, secret_paths, packages)
    except BaseException:
        sandbox.close()
        raise


def open_sandbox(
    requested_backend: str,
    secret_paths: Sequence[Path],
    packages: Sequence[str] = (),
    environment: PythonEnvironment | None = None,
) -> Sandbox:
    """Open `requested_backend`, or for "auto" the first backend that passes the isolation probe.

    Raise UserError if no candidate passes, or if any of `packages` is not installed. With "auto",
    a container image is downloaded and built only after every other backend has failed.
    """
    environment, failure_reasons = environment or PythonEnvironment.from_current_process(), []
    candidates = deque(
        [(name, False) for name in BACKEND_NAMES]
        if requested_backend == "auto"
        else [(requested_backend, True)]
    )
    while candidates:
        name, may_build = candidates.popleft()
        try:
            sandbox, report = open_and_probe_backend(
                name, secret_paths, packages, environment, may_build
            )
        except ImageNotBuiltError:
            candidates.append((name, True))
            continue
        except SandboxUnavailableError as error:
            failure_reasons.append(f"{name}: {error}\n{get_setup_instructions(name)}")
            continue
        if not report.violations and not report.missing_packages:
            return sandbox
        sandbox.close()
        if not report.violations:
            package_list = " ".join(report.missing_packages)
            raise UserError(
                "The assignment promises students packages that are not installed: "
                f"{package_list}\nNothing was graded. Install them with: "
                f"{environment.executable} -m pip install {package_list}"
            )
        failure_reasons.append(
            f"{name}: it is not true that {', or that '.join(report.violations)}\n"
            f"{get_setup_instructions(name)}"
        )
    raise UserError(
        "No sandbox holds here, so no student code was run.\n\n" + "\n\n".join(failure_reasons)
    )


def get_setup_instructions(backend_name: str) -> str:
    if backend_name == "container":
        return _CONTAINER_INSTRUCTIONS
    if sys.platform != "linux":
        return "Use `container` on this system."
    if backend_name == "restricted":
        return _RESTRICTED_INSTRUCTIONS
    if _APPARMOR_SYSCTL_PATH.exists() and _APPARMOR_SYSCTL_PATH.read_text().strip() == "1":
        return _APPARMOR_INSTRUCTIONS.format(python=Path(sys.executable).resolve())
    return _NAMESPACE_INSTRUCTIONS
