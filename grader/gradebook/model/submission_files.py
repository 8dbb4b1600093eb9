"""Selects the files that are graded for one owner, which may come from several attempts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from grader.common.sources import is_source_file
from grader.gradebook.model.events import Attempt, compute_content_digest
from grader.gradebook.model.revisions import SubmissionRevision
from grader.submissions.files import compute_digest_from_hashes
from grader.submissions.written import is_pdf


@dataclass(frozen=True)
class SubmissionFiles:
    """The names of the files to grade for one owner, and the attempt that contains each file."""

    primary_attempt: Attempt | None = None  # None if the owner submitted nothing
    attempt_by_file: dict[str, Attempt] = field(default_factory=dict)

    @cached_property
    def _hash_by_file(self) -> dict[str, str]:
        return {name: attempt.files[name] for name, attempt in self.attempt_by_file.items()}

    @cached_property
    def digest(self) -> str:
        """Return a digest of the file names and contents, or "" if there is nothing to grade."""
        return (
            compute_digest_from_hashes(self._hash_by_file)
            if self.primary_attempt and not self.primary_attempt.rejection_reason
            else ""
        )

    @cached_property
    def content_digest(self) -> str:
        return compute_content_digest(self._hash_by_file)


def has_code(attempt: Attempt) -> bool:
    """Return whether `attempt` may contain code.

    A rejected attempt counts as containing code, so that an older attempt is not graded instead.
    """
    return (
        bool(attempt.rejection_reason)
        or attempt.has_unnamed_code
        or any(map(is_source_file, attempt.files))
    )


def merge_revision_files(revisions: Sequence[SubmissionRevision]) -> SubmissionFiles:
    """Return all files of `revisions`. A later file replaces an earlier file of the same name."""
    attempts = [revision.attempt for revision in revisions]
    if not attempts:
        return SubmissionFiles()
    return SubmissionFiles(
        primary_attempt=next(filter(has_code, reversed(attempts)), attempts[-1]),
        attempt_by_file={name: attempt for attempt in attempts for name in attempt.files},
    )


def select_latest_files(revisions: Sequence[SubmissionRevision]) -> SubmissionFiles:
    """Return the latest code in `revisions`, the files submitted with or after it, and the PDFs.

    The PDFs come from the last revision that has any. Submitting only a PDF therefore does not
    discard earlier code, and submitting only code does not discard an earlier PDF.
    """
    code_indexes = [i for i, revision in enumerate(revisions) if has_code(revision.attempt)]
    base_index = code_indexes[-1] if code_indexes else len(revisions) - 1
    submission = merge_revision_files(
        [
            revision
            for i, revision in enumerate(revisions)
            if i >= base_index
            or (
                revision.is_simultaneous_with(revisions[base_index])
                and not has_code(revision.attempt)
            )
        ]
    )
    attempt_by_file = {
        name: attempt for name, attempt in submission.attempt_by_file.items() if not is_pdf(name)
    }
    for attempt in (revision.attempt for revision in reversed(revisions)):
        if pdf_names := list(filter(is_pdf, attempt.files)):
            return SubmissionFiles(
                submission.primary_attempt, attempt_by_file | dict.fromkeys(pdf_names, attempt)
            )
    return submission
