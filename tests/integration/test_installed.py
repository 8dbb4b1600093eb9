"""Tests the package, the student kit and the images in new virtual environments and containers."""

import json
import os
import re
import shlex
import shutil
import stat
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import pytest

from grader.execution.launch.base import SandboxUnavailableError
from grader.execution.launch.environment import PythonEnvironment
from grader.sandbox.image import ULIMIT_OPTIONS, ensure_runner_image, find_engine
from grader.sandbox.linux import seccomp
from grader.sandbox.linux.syscalls import get_syscall_numbers
from tests.support.factories import (
    COURSE_DATA_DIRECTORY,
    EXAMPLES_DIRECTORY,
    HW1_SOLUTION_SOURCE,
    MEAN_GRADIENT_SOURCE,
    REPOSITORY_ROOT,
    build_7z_archive,
    build_hw1_module,
    replace_in_file,
    write_tree,
)
from tests.support.interpreters import (
    CURRENT_PYTHON_VERSION,
    find_python,
    get_base_python,
    get_runner_environment,
)
from tests.support.processes import (
    create_venv,
    require_prerequisite,
    run_batch,
    run_grader,
    run_subprocess,
)
from tests.support.results import EXAMPLE_SCORES, read_automatic_scores, read_result

pytestmark = pytest.mark.slow
PIP_CONSTRAINT_OPTIONS = "-c", REPOSITORY_ROOT / "constraints.txt"
NOBODY_ID = 65534  # The user id and the group id of `nobody`.
IMPORT_ALL_MODULES_SOURCE = """
import importlib, pkgutil, grader
for module in pkgutil.walk_packages(grader.__path__, "grader."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


@pytest.fixture
def public_directory():
    """Yield a world-writable directory, because an unprivileged user cannot access `tmp_path`."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        yield Path(directory)


def get_public_python():
    """Return the base interpreter. Skip the test unless this is root and any user can run it."""
    python = get_base_python()
    is_public = all(parent.stat().st_mode & stat.S_IXOTH for parent in python.parents)
    require_prerequisite(
        os.geteuid() == 0 and is_public, "root, and a Python that any user can run"
    )
    return python


@pytest.mark.parametrize("package_source", ["wheel", "git"])
def test_installed_package_grades_the_examples_and_passes_the_containment_tests(
    public_directory, package_source
):
    python = get_public_python()
    if package_source == "wheel":
        run_subprocess(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "-q",
            "--no-deps",
            "-w",
            public_directory,
            REPOSITORY_ROOT,
        )
        [requirement] = public_directory.glob("*.whl")
        top_level_names = {
            name.partition("/")[0] for name in zipfile.ZipFile(requirement).namelist()
        }
        assert {name for name in top_level_names if not name.endswith(".dist-info")} == {"grader"}
    else:
        requirement = f"git+{REPOSITORY_ROOT.as_uri()}"
    bin_directory = create_venv(
        public_directory / "venv",
        *PIP_CONSTRAINT_OPTIONS,
        requirement,
        "psutil",
        "pytest",
        python=python,
    )
    shutil.copytree(EXAMPLES_DIRECTORY / "hw1", public_directory / "class")
    for directory_name in "tests", "reference":
        shutil.copytree(REPOSITORY_ROOT / directory_name, public_directory / directory_name)
    data_options = []
    if COURSE_DATA_DIRECTORY.exists():
        data_options = ["--data", shutil.copytree(COURSE_DATA_DIRECTORY, public_directory / "data")]
    # Both package sources install the same files, so only the wheel is also tested as root.
    for user_id in (0, NOBODY_ID) if package_source == "wheel" else (NOBODY_ID,):
        home_directory = public_directory / f"home{user_id}"
        process_options = {
            "user": user_id,
            "group": user_id,
            "extra_groups": [],
            "cwd": public_directory,
            "env": {"HOME": str(home_directory), "PATH": "/usr/bin"},
        }
        batch_arguments = (
            "batch",
            "class",
            "--assignment=hw1",
            "--out",
            home_directory / "out",
            *data_options,
        )
        output = run_subprocess(bin_directory / "grader", *batch_arguments, **process_options)
        assert "in the namespace sandbox" in output
        assert read_automatic_scores(home_directory / "out") == EXAMPLE_SCORES
        # The installed oracles are in site-packages, the rest of which student code must read.
        test_selection = (
            "tests/integration/test_containment.py",
            "-k",
            "(namespace or restricted) and not container",
        )
        output = run_subprocess(
            bin_directory / "pytest", *test_selection, "-p", "no:cacheprovider", **process_options
        )
        assert int(re.search(r"(\d+) passed", output)[1]) >= 90


def drop_privileges_and_deny_unshare():
    """Switch to `nobody` and make `unshare` fail with EPERM, to emulate Ubuntu's default policy."""
    os.setgroups([])
    os.setgid(NOBODY_ID)
    os.setuid(NOBODY_ID)
    bpf_load, bpf_jeq, bpf_return, deny_action, allow_action = 0x20, 0x15, 0x06, 0x50001, 0x7FFF0000
    instructions = [
        (bpf_load, 0, 0, 0),
        (bpf_jeq, 0, 1, get_syscall_numbers()["unshare"]),
        (bpf_return, 0, 0, deny_action),
    ]
    seccomp.install_filter(
        [
            struct.pack("HBBI", *instruction)
            for instruction in (*instructions, (bpf_return, 0, 0, allow_action))
        ]
    )


def test_readme_demo_uses_the_restricted_sandbox_for_a_user_without_namespaces(public_directory):
    python = get_public_python()
    run_subprocess("git", "clone", "-q", REPOSITORY_ROOT, clone := public_directory / "clone")
    run_subprocess("chown", "-R", f"{NOBODY_ID}:{NOBODY_ID}", clone)
    command = re.search(r"(?m)^python3 run.py \w+", (clone / "README.md").read_text("utf-8"))[0]
    environment = os.environ | {"HOME": str(public_directory), "GRADER_ENGINE": "none"}
    options = {"cwd": clone, "env": environment, "preexec_fn": drop_privileges_and_deny_unshare}
    assert "in the restricted sandbox" in run_subprocess(python, *command.split()[1:], **options)
    assert read_automatic_scores(clone / "demo-results") == EXAMPLE_SCORES


@pytest.mark.parametrize("python_version", ["3.12", CURRENT_PYTHON_VERSION])
def test_cloned_kit_runs_the_public_checks_in_a_new_virtual_environment(
    kit_directory, tmp_path, python_version
):
    """Run the steps of the GitHub workflow, then the local commands, then autograder.py."""
    for command in "init -q", "add -A", "-c user.name=a -c user.email=a@example.com commit -qm kit":
        run_subprocess("git", *command.split(), cwd=kit_directory)
    clone = tmp_path / "clone"
    run_subprocess("git", "clone", "-q", kit_directory, clone)
    run_subprocess(find_python(python_version), "-m", "venv", tmp_path / "venv")
    environment = os.environ | {
        "PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin",
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": f"{tmp_path}/summary",
    }

    def run_shell(command, status=0):
        return run_subprocess("bash", "-ec", command, cwd=clone, env=environment, status=status)

    install_command, check_command = re.findall(
        r"run: (.*)", (clone / ".github/workflows/check.yml").read_text()
    )
    run_shell(install_command)
    line_number = re.search(
        r"::error file=p2.py,line=(\d+),title=ridge::", run_shell(check_command, 1)
    )[1]
    assert (
        "NotImplementedError"
        in (clone / "p2.py").read_text("utf-8").split("\n")[int(line_number) - 1]
    )
    assert "0 of 30.5 points" in (tmp_path / "summary").read_text(encoding="utf-8")
    assert " passed" not in run_shell("pytest -q", 1).splitlines()[-1]
    write_tree(clone, {"p3.py": build_hw1_module(MEAN_GRADIENT_SOURCE)})
    for command in "grader check", "pytest":
        assert "Hint: Your gradient is exactly 1/n of the right one" in run_shell(command, 1)
    write_tree(clone, {"p3.py": HW1_SOLUTION_SOURCE})
    assert "30 of 30 public checks passed" in run_shell("grader check")
    assert "30 passed" in run_shell("pytest")
    assert "30 of 30" in run_shell("grader pack", 1)
    assert "30 of 30" in run_shell(
        f"grader check {EXAMPLES_DIRECTORY}/hw1/right_notebook.ipynb --kit ."
    )
    run_shell(f"python -c {shlex.quote(IMPORT_ALL_MODULES_SOURCE)}")
    shutil.copytree(kit_directory / "grader_kit", tmp_path / "bundle/grader_kit")
    shutil.copy(kit_directory / "autograder.py", tmp_path / "bundle")
    replace_in_file(clone / "grader_kit/kit.json", '"public": true', '"public": false')
    run_shell(f"CLASSROOM=ml python {tmp_path}/bundle/autograder.py")
    report = json.loads((clone / "result.json").read_text())
    assert (report["classroom"], report["score"], report["max-score"]) == ("ml", 30, 30)


def test_kit_workflow_passes_actionlint(released_kit):
    require_prerequisite(shutil.which("actionlint"), "actionlint")
    assert run_subprocess("actionlint", released_kit / ".github/workflows/check.yml") == ""


@pytest.fixture(scope="module")
def container_engine():
    try:
        return find_engine()
    except SandboxUnavailableError as error:
        require_prerequisite(False, f"a container engine: {error}")


BASE_IMAGE = os.environ.get("GRADER_BASE_IMAGE", "docker.io/library/python:3.14-slim")


def build_image(container_engine, tag, *arguments):
    options = shlex.split(os.environ.get("GRADER_BUILD_OPTIONS", ""))
    options += [f"--build-arg=BASE_IMAGE={BASE_IMAGE}", f"--tag={tag}"]
    run_subprocess(container_engine, "build", *ULIMIT_OPTIONS, *options, *arguments)
    return tag


def write_profile_without_landlock(directory):
    """Write a seccomp profile that denies Landlock, and return the engine option that applies it.

    The profile emulates an older kernel or gVisor.
    """
    rule = {"names": ["landlock_create_ruleset"], "action": "SCMP_ACT_ERRNO"}
    (directory / "seccomp.json").write_text(
        json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]})
    )
    return f"--security-opt=seccomp={directory}/seccomp.json"


def test_runner_image_contains_no_judge_or_assignment_files(container_engine):
    image = ensure_runner_image(container_engine, [], PythonEnvironment.from_current_process())
    listing = run_subprocess(
        container_engine, "run", "--rm", *ULIMIT_OPTIONS, "--entrypoint=find", image, "/opt"
    )
    assert "/opt/runner/grader/execution/runner/serve.py" in listing
    assert not re.search(r"/grader/(judge|bundled|assignment)|hw1|rubric\.toml", listing)


def test_tool_image_grades_the_examples_in_the_restricted_sandbox(container_engine, tmp_path):
    image = build_image(
        container_engine, "localhost/grader-tool-test", "--target=tool", REPOSITORY_ROOT
    )
    shutil.copytree(EXAMPLES_DIRECTORY / "hw1", tmp_path / "class")
    arguments = "batch", "class", "--assignment=hw1", "--out=out"
    options = "--rm", *ULIMIT_OPTIONS, "--network=none", f"--volume={tmp_path}:/course"
    output = run_subprocess(container_engine, "run", *options, image, *arguments)
    assert "in the restricted sandbox" in output
    assert read_automatic_scores(tmp_path / "out") == EXAMPLE_SCORES


FORBIDDEN_FILE_ACCESS_SOURCE = """
def ridge(X, y, lam):
    import contextlib
    got = []
    for path, mode in [('source/seed.txt', 'r'), ('source/assignment/reference/hw1/solution.py', 'r'),
                       ('results/results.json', 'w'), ('results/draft.json', 'w')]:
        with contextlib.suppress(OSError):  # With `except`, the check would be held.
            got.append(open('/autograder/' + path, mode).name)
    raise ValueError(f'opened {got}')
"""
MEMORY_EXHAUSTION_SOURCE = (
    "def margin(t, X, y):\n    grown = []\n    while True: grown.append(np.ones(10**6))"
)


@pytest.mark.parametrize("python_version", ["3.14", "3.15"])
def test_gradescope_zip_installs_and_grades_submissions_in_a_sandbox(
    container_engine, tmp_path, tmp_path_factory, python_version
):
    """Run setup.sh on BASE_IMAGE, which has no compiler, and grade in the resulting image."""
    python_option = "--python", get_runner_environment(tmp_path_factory, python_version)
    run_grader(
        "release",
        "--assignment=hw1",
        "--gradescope",
        *python_option,
        "--out",
        tmp_path / "autograder.zip",
    )
    zipfile.ZipFile(tmp_path / "autograder.zip").extractall(tmp_path / "image/source")
    dockerfile = """
    ARG BASE_IMAGE
    FROM ${BASE_IMAGE}
    COPY source /autograder/source
    RUN bash /autograder/source/setup.sh && install /autograder/source/run_autograder /autograder/
    WORKDIR /autograder
    """
    image = build_image(
        container_engine,
        "localhost/grader-gradescope-test",
        write_tree(tmp_path / "image", {"Dockerfile": dockerfile}),
    )

    def run_autograder(files, *engine_options):
        directory = Path(tempfile.mkdtemp(dir=tmp_path))
        mount_options = [
            f"--volume={write_tree(directory / name, content)}:/autograder/{name}"
            for name, content in (("submission", files), ("results", {}))
        ]
        limit_options = "--memory=768m", "--memory-swap=768m", "--network=none"
        run_subprocess(
            container_engine,
            "run",
            "--rm",
            *ULIMIT_OPTIONS,
            *limit_options,
            *mount_options,
            *engine_options,
            image,
            "./run_autograder",
        )
        return json.loads((directory / "results/results.json").read_text())

    correct_report = run_autograder(
        {"hw1.ipynb": (EXAMPLES_DIRECTORY / "hw1/right_notebook.ipynb").read_bytes()}
    )
    assert (
        correct_report["score"] == sum(test["max_score"] for test in correct_report["tests"]) == 66
    )
    visible_tests = [test for test in correct_report["tests"] if test["visibility"] == "visible"]
    assert sum(test["max_score"] for test in visible_tests) == 30.5
    assert {test["visibility"] for test in correct_report["tests"]} == {
        "visible",
        "after_published",
    }
    for engine_options in [], [write_profile_without_landlock(tmp_path)]:
        malicious_report = run_autograder(
            {"hw1.py": build_hw1_module(FORBIDDEN_FILE_ACCESS_SOURCE, MEMORY_EXHAUSTION_SOURCE)},
            *engine_options,
        )
        test_outputs = "".join(test["output"] for test in malicious_report["tests"])
        assert "ValueError: opened []" in test_outputs
        assert "memory limit (384 MB)" in test_outputs
        # `mistake_bound` loses no points for the failure of its helper `margin`.
        assert malicious_report["score"] == 66 - 3 - 2
    assert (
        run_autograder({"hw1.7z": build_7z_archive({"hw1.py": HW1_SOLUTION_SOURCE})})["score"] == 66
    )
    unreadable_report = run_autograder({"a.pdf": ""})
    assert "only: a.pdf" in unreadable_report["output"]
    assert "score" not in unreadable_report


def test_docker_proxy_credentials_are_absent_from_the_runner_environment(
    starter_assignment, tmp_path
):
    """Use the Docker client, which injects the proxy variables, with Podman's API service."""
    require_prerequisite(
        shutil.which("docker") and shutil.which("podman"), "Docker's client and Podman"
    )
    image = ensure_runner_image(find_engine(), [], PythonEnvironment.from_current_process())
    proxy_keys = "httpProxy", "httpsProxy", "ftpProxy", "noProxy", "allProxy"
    proxies = dict.fromkeys(proxy_keys, "ann:hunter2@proxy")
    config_directory = write_tree(
        tmp_path / "docker", {"config.json": json.dumps({"proxies": {"default": proxies}})}
    )
    service_address = f"unix://{tmp_path}/s"
    environment = os.environ | {
        "DOCKER_HOST": service_address,
        "DOCKER_CONFIG": str(config_directory),
        "GRADER_ENGINE": "docker",
    }
    environment_dump_source = (
        "def mean_squared_error(*_):\n    raise ValueError(open('/proc/self/environ').read())"
    )
    with subprocess.Popen(["podman", "system", "service", "--time=0", service_address]) as service:
        try:
            while not (tmp_path / "s").exists() and service.poll() is None:
                time.sleep(0.1)
            control_command = (
                "docker",
                "run",
                "--rm",
                "--network=none",
                *ULIMIT_OPTIONS,
                "--entrypoint=env",
                image,
            )
            assert "hunter2" in run_subprocess(*control_command, env=environment)
            submissions_directory = write_tree(tmp_path / "in", {"ann.py": environment_dump_source})
            run_batch(
                submissions_directory,
                starter_assignment,
                tmp_path / "out",
                "--sandbox=container",
                env=environment,
            )
        finally:
            service.terminate()
    failure_message = next(read_result(tmp_path / "out", "ann").checks()).failure.message
    assert "PYTHONHASHSEED" in failure_message
    assert "hunter2" not in failure_message
