"""Implements `grader release`, which writes the kit that is distributed to students."""

from datetime import UTC, datetime
from pathlib import Path

from grader.assignment.handout import build_template, find_stub_names_by_module
from grader.assignment.loading import translate_assignment_errors
from grader.assignment.paths import PUBLIC_RULES_FILE_NAME, AssignmentPaths
from grader.authoring.release.leaks import find_leaks
from grader.authoring.release.recorder import record_public_checks
from grader.authoring.release.requirements import build_requirements
from grader.authoring.release.vendoring import (
    KIT_SOURCE_PATTERNS,
    NOTEBOOK_LIBRARIES,
    build_vendored_package,
    render_release_file,
)
from grader.authoring.validation import load_validated_suite
from grader.common.atomic_write import write_tree
from grader.common.errors import UserError
from grader.execution.launch.environment import PythonEnvironment
from grader.execution.runner.versions import DEFAULT_PACKAGES
from grader.execution.script import is_program
from grader.kit.folder import TEMPLATE_DIRECTORY
from grader.kit.recording import MANIFEST_FILE, RECORDING_FILE
from grader.submissions.entries import KIT_DIRECTORY_NAME
from grader.submissions.files import compute_file_hashes

# Each file that every kit has, and the name of its source in `files/`.
_SOURCE_NAME_BY_KIT_PATH = {
    "README.md": "README.md",
    "requirements.txt": "requirements.txt",
    "test_public.py": "test_public.py",
    "pytest.ini": "pytest.ini",
    "autograder.py": "autograder.py",
    ".gitignore": "gitignore",
    ".gitattributes": "gitattributes",
    ".github/workflows/check.yml": "check.yml",
}


def write_kit(
    paths: AssignmentPaths,
    data_directory: Path | None,
    output_directory: Path,
    environment: PythonEnvironment,
) -> str:
    """Write a kit that pins the package versions of `environment`, and return a summary.

    Raise UserError if `output_directory` is not empty, no check is public or the kit has a leak.
    """
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise UserError(
            f"{output_directory} is not empty. A kit needs a directory of its own, since all in it "
            "goes to students."
        )
    suite = load_validated_suite(paths, data_directory)
    rubric = suite.rubric
    with translate_assignment_errors(paths):
        manifest, recording = record_public_checks(suite.assignment, suite.data)
    if not manifest.checks:
        raise UserError(
            f"{paths.rubric_file}: no check has `public = true`, so a kit could check nothing."
        )
    pinned_versions = environment.get_pinned_versions(rubric.packages)
    available_packages = [*DEFAULT_PACKAGES, "tqdm", *rubric.packages]
    requirements = build_requirements(environment, rubric.packages)
    vendored_package = build_vendored_package(KIT_SOURCE_PATTERNS, rubric.packages, requirements)
    template = build_template(paths) if rubric.template else {}
    functions = [check.function for check in manifest.checks if not is_program(check.function)]
    example_function = functions[len(functions) // 2] if functions else manifest.checks[0].function
    context = {
        "name": suite.assignment.name,
        "title": rubric.title,
        "files": list(template),
        "deliverables": rubric.deliverables,
        "function": example_function,
        "python": environment.python_version,
        "requirements": requirements,
        "available_packages": available_packages,
        "package_version": vendored_package.version,
    }
    kit_files = {
        name: render_release_file(source_name, **context)
        for name, source_name in _SOURCE_NAME_BY_KIT_PATH.items()
    }
    kit_files |= template | {f"data/{name}": suite.data.files[name] for name in rubric.data.files}
    manifest.versions = {"python": environment.python_version} | pinned_versions
    manifest.package_version = vendored_package.version
    manifest.modules = environment.list_top_level_modules(
        [*available_packages, *NOTEBOOK_LIBRARIES]
    )
    manifest.names_by_module = find_stub_names_by_module(paths)
    manifest.digest_by_file = compute_file_hashes(kit_files)
    manifest.release_time = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
    internal_files = vendored_package.files | {
        MANIFEST_FILE: manifest.model_dump_json(indent=1, exclude={"parameters"}).encode(),
        RECORDING_FILE: recording.to_bytes(),
        "start.py": render_release_file("start.py", **context),
        **{f"{TEMPLATE_DIRECTORY}/{name}": content for name, content in template.items()},
    }
    if (rules_file := paths.checks_directory / PUBLIC_RULES_FILE_NAME).exists():
        internal_files[PUBLIC_RULES_FILE_NAME] = rules_file.read_bytes()
    kit_files |= {
        f"{KIT_DIRECTORY_NAME}/{name}": content for name, content in internal_files.items()
    }
    if leaks := sorted(set(find_leaks(kit_files, paths, suite))):
        raise UserError(
            "No kit was written, because it would give work away:\n  " + "\n  ".join(leaks)
        )
    write_tree(output_directory, kit_files)
    return (
        f"Wrote {output_directory}, with {len(manifest.checks)} public checks. "
        "The search for leaks found none."
    )
