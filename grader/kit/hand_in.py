"""Selects the files of a student's submission.

`grader check` and `grader pack` both call `gather`, so the checked files are the submitted files.
The selection starts with the answer files, and transitively adds each file that they reference.
Every document and notebook counts as an answer file, because it may contain written answers.
"""

import contextlib
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath

from grader.assignment.model import get_top_level_name
from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.formatting import format_name_list
from grader.common.limits import BYTES_PER_MB
from grader.common.sources import (
    UnreadableSourceError,
    is_notebook,
    is_source_file,
    parse_notebook_cells,
)
from grader.common.text_files import read_text
from grader.execution.runner.command import find_program_file
from grader.execution.script import is_program
from grader.kit.folder import Kit
from grader.submissions.entries import (
    KIT_DIRECTORY_NAME,
    FileEntry,
    SubmissionRejectedError,
    is_ignored_path,
    iter_path_entries,
)
from grader.submissions.files import MAX_SUBMISSION_MB, is_archive, read_files
from grader.submissions.precheck_record import is_precheck_record
from grader.submissions.written import is_document

_IMPORT_PATTERN = re.compile(r"(?m)(?:\bimport|\bfrom|%run)[ \t]+([\w \t,./()-]+)")
_QUOTED_TEXT_PATTERN = re.compile(r"""["'(=]([^"'()\n]{1,300})""")
_MAX_LISTED_FILE_COUNT = 12
_CI_OUTPUT_FILES = ("result.json", "release-body.md")
_ADDED_PATHS_FILE = ".also-hand-in"  # the paths that were passed to `--add`, one per line


@dataclass(frozen=True)
class KitSubmission:
    files: dict[str, bytes]
    omitted_files: list[str]  # the student's files that no selected file references

    def list_omission_notices(self) -> list[str]:
        if not self.omitted_files:
            return []
        return [
            "Left out, as your work does not mention them: "
            f"{format_name_list(self.omitted_files, _MAX_LISTED_FILE_COUNT)}. "
            "To add one, run `grader pack --add FILE`, or `pack(add=FILE)` in a notebook."
        ]


def gather(
    kit: Kit, path: Path | None = None, unsaved_files: Mapping[str, bytes] | None = None
) -> KitSubmission:
    """Return the submission at `path`, which defaults to `kit.root`.

    `path` is a directory, an archive, or one file to select with the files that it references.
    Each entry of `unsaved_files` overrides the file of the same name on disk.
    """
    path = path or kit.root
    try:
        if is_archive(path.name) and path.is_file():
            return KitSubmission(read_files(iter_path_entries(path)), [])
        selector = _SubmissionFileSelector(
            kit, path if path.is_dir() else path.parent, is_recursive=path.is_dir()
        )
        for name, content in (unsaved_files or {}).items():
            selector.entry_by_name[name] = FileEntry(
                name, len(content), partial(io.BytesIO, content)
            )
        selected_files = selector.include_referenced_files(
            selector.list_answer_files()
            if path.is_dir()
            else selector.select_file_with_outputs(path)
        )
        files = read_files(selector.entry_by_name[name] for name in selected_files)
    except SubmissionRejectedError as error:
        raise UserError(f"{path} would not be graded: {error}.") from None
    return KitSubmission(
        files, selector.list_omitted_files(selected_files) if path.is_dir() else []
    )


def record_added_paths(kit: Kit, paths: Sequence[Path]) -> None:
    """Store `paths` in _ADDED_PATHS_FILE, so that later prechecks and zips include them."""
    if not paths:
        return
    root = kit.root.resolve()
    entry_by_name = _SubmissionFileSelector(kit, kit.root, is_recursive=True).entry_by_name
    for path in paths:
        if not any((root / name).is_relative_to(path.resolve()) for name in entry_by_name):
            raise UserError(f"{path} is not one of your own files in {root}.")
        names = {*_read_added_paths(root), path.resolve().relative_to(root).as_posix()}
        write_file_atomically(
            root / _ADDED_PATHS_FILE, "".join(f"{name}\n" for name in sorted(names)).encode()
        )


def _read_added_paths(directory: Path) -> list[str]:
    return (
        read_text(directory / _ADDED_PATHS_FILE).splitlines()
        if (directory / _ADDED_PATHS_FILE).is_file()
        else []
    )


def extract_source_text(name: str, content: bytes) -> str:
    """Return `content` as text. For a notebook, return only the source of its cells."""
    with contextlib.suppress(UnreadableSourceError):
        if is_notebook(name):
            return "\n".join(cell["source"] for cell in parse_notebook_cells(content)).strip()
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()


def is_unmodified_template(kit: Kit, name: str, content: bytes) -> bool:
    """Return whether `content` has the same source text as the template file `name` of `kit`."""
    template = kit.template_files.get(PurePosixPath(name).name)
    return template is not None and (
        extract_source_text(name, content) == extract_source_text(name, template)
    )


class _SubmissionFileSelector:
    """Indexes the student's files in a directory by relative path, and selects those to submit."""

    def __init__(self, kit: Kit, directory: Path, is_recursive: bool) -> None:
        self._kit, self._directory = kit, directory
        self._text_by_name: dict[str, str] = {}
        self.entry_by_name: dict[str, FileEntry] = {}
        # A single file may be in a very large tree, so only the subdirectories that the file
        # references are scanned.
        children = [path for path in sorted(directory.iterdir()) if not is_ignored_path(path.name)]
        self._unscanned_directories = (
            [] if is_recursive else [path for path in children if path.is_dir()]
        )
        if is_recursive:
            self._add_entries(iter_path_entries(directory))
        else:
            self._add_entries(
                entry for path in children if path.is_file() for entry in iter_path_entries(path)
            )

    def list_answer_files(self) -> list[str]:
        """Return the assignment's source files, documents, `--add` paths and deliverables."""
        names = self.entry_by_name.keys()
        modified_files = [
            name
            for name in names
            if is_source_file(name) and not self._is_unmodified_template(name)
        ]
        prose_files = [
            *(name for name in names if is_document(name) or name.lower().endswith(".md")),
            *(name for name in modified_files if is_notebook(name) and self._get_source_text(name)),
        ]
        added_paths = list(filter(None, _read_added_paths(self._directory)))
        return [
            *self._select_code_files(modified_files),
            *prose_files,
            *(name for name in names if any(map(PurePosixPath(name).is_relative_to, added_paths))),
            *filter(self._is_deliverable, names),
        ]

    def _select_code_files(self, modified_files: list[str]) -> list[str]:
        """Return the source files that belong to the assignment.

        `modified_files` contains every source file except the unmodified template files.
        """
        manifest = self._kit.manifest
        source_files = list(filter(is_source_file, self.entry_by_name))
        search_terms = {
            *(get_top_level_name(check.function) for check in manifest.checks),
            *(name for names in manifest.names_by_module.values() for name in names),
            *(part.title.partition(":")[0] for part in manifest.rubric.parts if part.is_written),
        }
        search_pattern = re.compile(rf"(?i)\b({'|'.join(map(re.escape, search_terms))})\b")
        program_files = [
            find_program_file(name, source_files) for name in search_terms if is_program(name)
        ]
        selected_files = [
            name
            for name in modified_files
            if name in program_files or search_pattern.search(self._get_source_text(name))
        ] or modified_files
        uses_template_modules = any(
            name in self._kit.template_files for name in selected_files if not is_notebook(name)
        )
        if uses_template_modules or not any(map(is_notebook, selected_files)):
            # The stubs in the unmodified modules give the locations of the unwritten answers.
            selected_files += [
                name
                for name in source_files
                if name not in modified_files and not is_notebook(name)
            ]
        return selected_files or [
            name for name in self.entry_by_name if is_archive(name) or name in source_files
        ]

    def select_file_with_outputs(self, file: Path) -> list[str]:
        """Return `file` and the non-source deliverables, which a program's checks may read."""
        self._add_entries(iter_path_entries(file), is_requested=True)
        if is_program(file.name):
            for deliverable in self._kit.manifest.rubric.deliverables:
                self._scan_subdirectories(PurePosixPath(deliverable).parts[:-1])
        output_files = (
            name
            for name in self.entry_by_name
            if self._is_deliverable(name) and not is_source_file(name)
        )
        return [file.name, *output_files]

    def include_referenced_files(self, names: Iterable[str]) -> list[str]:
        """Return the files `names`, and every file that they reference directly or transitively."""
        selected_files = list(dict.fromkeys(names))
        for name in selected_files:  # The loop also visits the names that it appends.
            if is_source_file(name) or name.lower().endswith(".md"):
                selected_files += [
                    referenced_file
                    for referenced_file in self._iter_referenced_files(self._get_source_text(name))
                    if referenced_file not in selected_files
                ]
        return selected_files

    def list_omitted_files(self, selected_files: Sequence[str]) -> list[str]:
        return [
            name
            for name in self.entry_by_name
            if name not in selected_files
            and not is_archive(name)
            and not (is_source_file(name) and self._is_unmodified_template(name))
        ]

    def _iter_referenced_files(self, text: str) -> Iterator[str]:
        imported_names = {
            name for clause in _IMPORT_PATTERN.findall(text) for name in re.findall(r"\w+", clause)
        }
        quoted_names = {
            component.strip()
            for quoted_text in _QUOTED_TEXT_PATTERN.findall(text)
            for component in re.split(r"[/\\]", quoted_text)
        }
        self._scan_subdirectories(imported_names | quoted_names)
        for name in self.entry_by_name:
            path = PurePosixPath(name)
            components = {path.stem, *path.parts}
            if is_notebook(name):
                is_used = path.stem in imported_names
            elif is_source_file(name):
                is_used = bool(components & imported_names or {path.stem, path.name} & quoted_names)
            else:
                # Every submission references `data`, so that name does not select the directory.
                is_used = not is_archive(name) and bool(quoted_names & (components - {"data"}))
            if is_used:
                yield name

    def _scan_subdirectories(self, names: Collection[str]) -> None:
        for directory in [path for path in self._unscanned_directories if path.name in names]:
            self._unscanned_directories.remove(directory)
            self._add_entries(
                replace(entry, name=f"{directory.name}/{entry.name}")
                for entry in iter_path_entries(directory)
            )

    def _add_entries(self, entries: Iterable[FileEntry], is_requested: bool = False) -> None:
        self.entry_by_name |= {
            entry.name: entry for entry in entries if is_requested or not self._is_kit_file(entry)
        }

    def _is_kit_file(self, entry: FileEntry) -> bool:
        """Return whether `entry` comes from a kit, CI or a precheck, and must not be submitted.

        Data files count as kit files, because grading supplies them. A modified README.md does not,
        because it may contain written answers.
        """
        manifest = self._kit.manifest
        if entry.name == "README.md":
            return self._kit.matches_released_file(entry.name, _read_entry(entry))
        ancestors = (self._directory / parent for parent in PurePosixPath(entry.name).parents[:-1])
        if any(
            (ancestor / KIT_DIRECTORY_NAME).is_dir() and not ancestor.samefile(self._kit.root)
            for ancestor in ancestors
        ):
            return True  # `entry` is in a newer kit that was extracted here for `grader update`.
        is_released = (
            entry.name in manifest.digest_by_file and entry.name not in self._kit.template_files
        )
        is_data = PurePosixPath(entry.name).name in manifest.rubric.data.files
        is_from_ci = entry.name in _CI_OUTPUT_FILES and not self._is_deliverable(entry.name)
        return is_released or is_data or is_from_ci or is_precheck_record(entry.name)

    def _is_deliverable(self, name: str) -> bool:
        return any(
            fnmatchcase(PurePosixPath(name.lower()).name, PurePosixPath(pattern.lower()).name)
            for pattern in self._kit.manifest.rubric.deliverables
        )

    def _is_unmodified_template(self, name: str) -> bool:
        return is_unmodified_template(self._kit, name, _read_entry(self.entry_by_name[name]))

    def _get_source_text(self, name: str) -> str:
        if name not in self._text_by_name:
            self._text_by_name[name] = extract_source_text(
                name, _read_entry(self.entry_by_name[name])
            )
        return self._text_by_name[name]


def _read_entry(entry: FileEntry) -> bytes:
    with entry.open() as file:
        return file.read(MAX_SUBMISSION_MB * BYTES_PER_MB)
