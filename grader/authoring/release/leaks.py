"""Searches a built kit for secret content, independently of the code that built the kit."""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from grader.assignment.checks import as_handed_in
from grader.assignment.model import get_top_level_name
from grader.assignment.paths import PUBLIC_RULES_FILE_NAME, AssignmentPaths
from grader.common.sources import is_notebook, is_source_file, parse_notebook_cells
from grader.execution.launch.local import LocalSandbox
from grader.execution.script import Script, is_program
from grader.grading import grade_submission
from grader.judge.case_suite import CaseSuite
from grader.judge.result import Outcome, Result
from grader.kit.recording import MANIFEST_FILE, RECORDING_FILE, KitManifest, KitRecording
from grader.submissions.entries import KIT_DIRECTORY_NAME

_VENDORED_PACKAGE_PREFIX = f"{KIT_DIRECTORY_NAME}/grader/"
_MIN_SECRET_LENGTH = 12  # characters
_MIN_MATCH_FRACTION = 0.6  # the fraction of a secret fragment's characters that must match


def find_leaks(
    kit_files: Mapping[str, bytes], paths: AssignmentPaths, suite: CaseSuite
) -> Iterator[str]:
    """Yield a description of each leak in `kit_files`.

    `suite` must have a seed, so that it includes the hidden checks.
    """
    assignment_files = {
        name: content
        for name, content in kit_files.items()
        if not name.startswith(_VENDORED_PACKAGE_PREFIX)
    }
    text_by_name = {
        name: _extract_normalized_text(name, content)
        for name, content in assignment_files.items()
        if not name.startswith("data/")
    }
    yield from _find_copied_files(kit_files, paths, suite)
    for description, lines in _iter_secret_fragments(paths, suite):
        min_length = max(_MIN_SECRET_LENGTH, _MIN_MATCH_FRACTION * sum(map(len, lines)))
        for name, text in text_by_name.items():
            if sum(len(line) for line in lines if line in text) >= min_length:
                yield f"{name} holds {description}"
    yield from _find_recorded_answers(kit_files, suite)
    template = {
        name: content
        for name, content in assignment_files.items()
        if is_source_file(name) and "/" not in name
    }
    for result in grade_template_formats(suite, template):
        for check in result.checks():
            if check.outcome is Outcome.PASSED and check.points:
                yield f"the template already passes {check.id}"


def grade_template_formats(suite: CaseSuite, template: Mapping[str, bytes]) -> Iterator[Result]:
    """Yield the result of grading the notebook of `template`, and then that of its modules."""
    notebook = {name: content for name, content in template.items() if is_notebook(name)}
    modules = {name: content for name, content in template.items() if name not in notebook}
    for files in notebook, modules:
        yield grade_submission(suite, LocalSandbox(), "template", files)


def _find_copied_files(
    kit_files: Mapping[str, bytes], paths: AssignmentPaths, suite: CaseSuite
) -> Iterator[str]:
    """Yield a description of each of `kit_files` that is identical to a secret file."""
    description_by_content = {
        suite.data.files[name]: f"the held-out {name}" for name in suite.rubric.data.held_out
    }
    for directory in (paths.reference_directory, paths.checks_directory):
        for file in directory.rglob("*.*"):
            if file.is_file() and file.name != PUBLIC_RULES_FILE_NAME and file.stat().st_size:
                description_by_content[file.read_bytes()] = file.name
    for name, content in kit_files.items():
        if content in description_by_content:
            yield f"{name} is {description_by_content[content]}"


def _iter_secret_fragments(
    paths: AssignmentPaths, suite: CaseSuite
) -> Iterator[tuple[str, list[str]]]:
    """Yield a description and the normalized lines of each secret function and model answer."""
    assignment = suite.assignment
    hidden_checks = [
        check
        for check in assignment.checks.values()
        if not suite.entry_by_check_id[check.id].public
    ]
    secret_names = {
        *assignment.checks_by_function,
        *suite.requested_names,
        *(mistake.id for mistake in assignment.mistakes),
        *(check.id for check in hidden_checks),
        *(getattr(check.rule, "__name__", "") for check in hidden_checks),
    }
    for file in [*paths.reference_directory.rglob("*.py"), *paths.checks_directory.glob("*.py")]:
        if file.name != PUBLIC_RULES_FILE_NAME:
            for name, lines in _iter_function_bodies(file):
                is_secret = name in secret_names or get_top_level_name(name) in secret_names
                if is_secret and name not in assignment.supplied_names:
                    yield f"{name} from {file.name}", lines
    if (answers_file := paths.reference_directory / "answers.md").exists():
        for paragraph in re.split(r"\n\s*\n", answers_file.read_text(encoding="utf-8")):
            if len(paragraph) > 80:
                yield "a model answer", [_normalize_text(paragraph)]


def _iter_function_bodies(file: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the qualified name and the normalized body lines of each function in `file`."""
    source = file.read_text(encoding="utf-8-sig")
    tree = ast.parse(source)
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    class_names = {method: cls.name for cls in classes for method in cls.body}
    for node in ast.walk(tree):
        if not isinstance(node, ast.FunctionDef):
            continue
        body = node.body[1:] if ast.get_docstring(node) else node.body
        if body:
            lines = source.split("\n")[body[0].lineno - 1 : node.end_lineno]
            name = f"{class_names[node]}.{node.name}" if node in class_names else node.name
            yield name, [_normalize_text(line.partition("  #")[0]) for line in lines]


def _find_recorded_answers(kit_files: Mapping[str, bytes], suite: CaseSuite) -> Iterator[str]:
    """Yield a description of each answer without inputs whose value is in the kit's recording.

    Such a value, for example the answer to a concept question, is the complete solution.
    """
    manifest = KitManifest.model_validate_json(kit_files[f"{KIT_DIRECTORY_NAME}/{MANIFEST_FILE}"])
    recording = KitRecording.from_bytes(
        kit_files[f"{KIT_DIRECTORY_NAME}/{RECORDING_FILE}"], manifest
    )
    recorded_keys = {
        *recording.runs,
        *(key for mistake in recording.mistakes for key in mistake.runs),
    }
    scripts = [
        case.script
        for check in suite.assignment.checks.values()
        for case in suite.get_cases(check)
        if not case.has_inputs and check.rule is not as_handed_in
    ]
    scripts += [
        Script.from_call(name, ()) for name in suite.requested_names if not is_program(name)
    ]
    for script in scripts:
        if script.key in recorded_keys:
            name = script.steps[0].name
            yield f"the recording holds the value of {name}: a public check may test only its form"


def _extract_normalized_text(name: str, content: bytes) -> str:
    if is_notebook(name):
        return _normalize_text("".join(cell["source"] for cell in parse_notebook_cells(content)))
    return _normalize_text(content.decode(errors="replace"))


def _normalize_text(text: str) -> str:
    """Return `text` without whitespace and `#` characters, which reformatting could change."""
    return re.sub(r"[\s#]+", "", text)
