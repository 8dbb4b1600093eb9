"""Imports an assignment's code and validates it against the rubric."""

import ast
import contextlib
import difflib
import importlib
import itertools
import sys
import traceback
import types
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from grader.assignment.charts import ChartGenerator
from grader.assignment.checks import Check
from grader.assignment.handout import (
    extract_signatures,
    find_handout_definitions,
    find_supplied_names,
    parse_function_definitions,
)
from grader.assignment.mistakes import KnownMistake
from grader.assignment.model import Assignment, get_top_level_name
from grader.assignment.oracle import ReferenceSolution
from grader.assignment.paths import AssignmentPaths
from grader.assignment.rubric import Rubric
from grader.common.errors import UserError
from grader.execution.restrictions.call_targets import validate_call_name
from grader.execution.script import is_program
from grader.execution.signatures import get_signature

_package_counter = itertools.count()


def load_assignment(paths: AssignmentPaths) -> Assignment:
    """Import the assignment at `paths`. Raise UserError if its code and rubric are inconsistent."""
    rubric = paths.read_rubric()
    with translate_assignment_errors(paths):
        solution = ReferenceSolution(
            compile(paths.solution_file.read_bytes(), paths.solution_file, "exec")
        )
        rubric_modules = import_directory(paths.checks_directory)
        reference_modules = import_directory(paths.reference_directory)
    defined_checks: dict[str, Check] = {}
    for check in _collect_instances(rubric_modules, Check):
        if defined_checks.setdefault(check.id, check) is not check:
            raise UserError(f"{paths.checks_directory}: two checks are named {check.id!r}")
    for part in rubric.parts:
        for entry in part.checks:
            if entry.id not in defined_checks:
                raise UserError(
                    f"{paths.rubric_file}: parts[{part.id}].checks[{entry.id}].id: "
                    f"{paths.checks_directory} has no such check"
                    f"{_format_suggestion(entry.id, list(defined_checks))}"
                )
    checks = {check_id: defined_checks[check_id] for check_id in rubric.entry_by_check_id}
    mistakes = _collect_instances(reference_modules, KnownMistake)
    dependencies = [
        (check.id, name) for check in checks.values() for name in (check.function, *check.builds_on)
    ]
    programs = paths.program_files if any(is_program(name) for _, name in dependencies) else {}
    _validate_method_rules(rubric, paths)
    for dependent_id, name in dependencies + [
        (mistake.id, mistake.function) for mistake in mistakes
    ]:
        if is_program(name):
            if name not in (Path(program_path).name for program_path in programs):
                raise UserError(
                    f"{paths.reference_directory / 'programs'}: "
                    f"{dependent_id} needs {name}, which is not there"
                )
            continue
        try:
            solution.get_definition(name)
        except LookupError:
            raise UserError(
                f"{paths.solution_file}: {dependent_id} needs {name!r}, which is not there"
                f"{_format_suggestion(name, list(solution.namespace))}"
            ) from None
    checked_names = {check.function for check in checks.values()}
    part_ids = {part.id for part in rubric.parts}
    data_generators = (
        module.generate
        for module in rubric_modules
        if module.__name__.endswith(".data") and hasattr(module, "generate")
    )
    handout_definitions = find_handout_definitions(paths)
    reference_definitions = parse_function_definitions(paths.solution_file.read_bytes())
    return Assignment(
        paths.name,
        rubric,
        checks,
        solution,
        # The checks of a class can detect a mistake in a method that has no checks of its own.
        [
            mistake
            for mistake in mistakes
            if checked_names & {mistake.function, get_top_level_name(mistake.function)}
        ],
        [
            chart_generator
            for chart_generator in _collect_instances(rubric_modules, ChartGenerator)
            if chart_generator.part_id in part_ids
        ],
        next(data_generators, None),
        find_supplied_names(handout_definitions, reference_definitions),
        extract_signatures(reference_definitions | handout_definitions),
        {
            name: _find_unused_parameter_indices(function)
            for name, function in reference_definitions.items()
        },
        {paths.solution_file.name: paths.solution_file.read_bytes(), **programs},
        paths.alternative_solution_paths,
    )


def _validate_method_rules(rubric: Rubric, paths: AssignmentPaths) -> None:
    """Raise UserError if a `method` setting in `rubric` names an unknown callable, module or file.

    A misspelled name would forbid nothing, or require a call that no solution can make.
    """
    for entry in (entry for entry in rubric.entry_by_check_id.values() if entry.method):
        assert entry.method
        location = f"{paths.rubric_file}: checks[{entry.id}].method"
        for name in *entry.method.forbid_calls, *entry.method.require_calls:
            try:
                validate_call_name(name)
            except ValueError as error:
                raise UserError(f"{location}: {error}") from None
        for name in entry.method.forbid_imports:
            try:
                importlib.import_module(name)
            except ImportError:
                raise UserError(
                    f"{location}: there is no module {name}. Write it in full, like scipy.linalg"
                ) from None
        for file_name in set(entry.method.forbid_files) - set(rubric.data.files):
            raise UserError(f"{location}: {file_name} is not among the files under [data]")


def _find_unused_parameter_indices(function: ast.FunctionDef) -> list[int]:
    used_names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    return [i for i, parameter in enumerate(function.args.args) if parameter.arg not in used_names]


def import_directory(directory: Path) -> list[types.ModuleType]:
    """Import the modules in `directory` as a new package, so that relative imports work."""
    package = types.ModuleType(f"_assignment_{next(_package_counter)}")
    package.__path__ = [str(directory)]
    sys.modules[package.__name__] = package
    importlib.invalidate_caches()
    files = sorted(file for file in directory.glob("*.py") if file.stem.isidentifier())
    # Disable bytecode caching, which would miss a second edit within one second, and would write
    # files into an installed package.
    previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return [importlib.import_module(f"{package.__name__}.{file.stem}") for file in files]
    finally:
        sys.dont_write_bytecode = previous_setting


@contextlib.contextmanager
def translate_assignment_errors(paths: AssignmentPaths) -> Iterator[None]:
    """Convert an exception from the assignment's code to a UserError with its file and line."""
    try:
        yield
    except SyntaxError as error:
        raise UserError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        assignment_frames = [
            frame
            for frame in frames
            if any(map(Path(frame.filename).is_relative_to, paths.secret_paths))
        ]
        frame = (assignment_frames or frames)[-1]
        summary = "".join(traceback.format_exception_only(error)).strip()
        raise UserError(
            f"{frame.filename}, line {frame.lineno}, in {frame.name}: {summary}"
        ) from None


def call_with_declared_arguments(function: Any, **arguments: Any) -> Any:
    """Call `function` with the subset of `arguments` that it declares as parameters."""
    parameters = get_signature(function).parameters
    return function(**{name: value for name, value in arguments.items() if name in parameters})


def _collect_instances[T](modules: Sequence[types.ModuleType], cls: type[T]) -> list[T]:
    """Return the distinct instances of `cls` that are globals of `modules` or in global lists."""
    instance_by_id = {
        id(item): item
        for module in modules
        for value in vars(module).values()
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, cls)
    }
    return list(instance_by_id.values())


def _format_suggestion(name: str, known_names: list[str]) -> str:
    close_matches = difflib.get_close_matches(name, known_names, 1)
    return f". Did you mean {close_matches[0]!r}?" if close_matches else ""
