"""Stores a download's attempts and detects renamed ones. Stored attempts are never modified."""

from collections.abc import Iterator, Sequence

from grader.batch.intake.downloaded_attempt import DownloadedAttempt
from grader.common.sources import is_source_file, normalize_file_extensions
from grader.gradebook.model.events import Attempt, OwnerOverride
from grader.gradebook.model.owners import OwnerResolver, SubmissionOwner
from grader.gradebook.storage.results_directory import ResultsDirectory
from grader.submissions.entries import SubmissionRejectedError
from grader.submissions.files import compute_file_hashes, read_files

_IGNORED_FIELDS = ("batch", "has_unnamed_code")  # An older event may lack `has_unnamed_code`.


def store_attempts(
    downloaded_attempts: Sequence[DownloadedAttempt],
    download_path: str,
    directory: ResultsDirectory,
) -> list[Attempt]:
    """Save the files of `downloaded_attempts`, and return an unrecorded Attempt for each."""
    attempts = []
    for downloaded in downloaded_attempts:
        fields = {
            name: value for name, value in vars(downloaded).items() if name in Attempt.model_fields
        }
        attempt = Attempt(**fields, download=download_path, batch=0)
        try:
            files = read_files(downloaded.iter_entries())
        except SubmissionRejectedError as error:
            attempt.rejection_reason = str(error)
        else:
            attempt.files = compute_file_hashes(files)
            if not any(map(is_source_file, files)):
                attempt.has_unnamed_code = any(
                    map(is_source_file, normalize_file_extensions(files))
                )
            directory.save_files(attempt.digest, files)
        attempts.append(attempt)
    return attempts


def filter_new_attempts(
    attempts: Sequence[Attempt], recorded_attempts: Sequence[Attempt]
) -> list[Attempt]:
    """Return the `attempts` that differ from the last one recorded from the same download path.

    Repeating a batch is therefore idempotent, even if a later download superseded some attempts.
    """

    def get_key(attempt: Attempt) -> tuple[object, ...]:
        return attempt.download, attempt.submitter_id, attempt.time, attempt.feedback_path

    last_attempt_by_key = {get_key(attempt): attempt for attempt in recorded_attempts}
    return [
        attempt
        for attempt in attempts
        if not attempt.has_same_fields(last_attempt_by_key.get(get_key(attempt)), *_IGNORED_FIELDS)
    ]


def detect_renames(
    resolver: OwnerResolver, attempts: Sequence[Attempt], new_attempts: Sequence[Attempt]
) -> Iterator[OwnerOverride]:
    """Yield an override for each submitter missing from `attempts` whose files have a new owner.

    A late student may submit the same files as another student. A match is therefore a rename only
    if the same download is being imported again, or if every student on the roster has an attempt.
    If the old id is on the roster too, the override only requests a review by staff.
    """
    submitter_ids = {attempt.submitter_id for attempt in attempts}
    content_digests = {attempt.content_digest for attempt in attempts}
    new_owners_by_digest: dict[str, list[SubmissionOwner | None]] = {}
    for attempt in new_attempts:
        owner = resolver.find_attempt_owner(attempt.number)
        if attempt.files and not any(
            other.batch < attempt.batch and other.content_digest == attempt.content_digest
            for other in (owner.attempts if owner else ())
        ):
            new_owners_by_digest.setdefault(attempt.content_digest, []).append(owner)
    has_everyone_submitted = resolver.student_registry.has_roster and all(
        owner.attempts for owner in resolver.owners
    )
    for owner in resolver.owners:
        if not owner.attempts:
            continue
        old = owner.attempts[-1]
        new_owners = new_owners_by_digest.get(old.content_digest, [])
        if old.layout != "plain" or old.submitter_id in submitter_ids or len(new_owners) != 1:
            continue
        [new_owner] = new_owners
        sibling_attempts = {
            other.submitter_id: other
            for other in resolver.attempt_by_number.values()
            if other.download == old.download and other.submitter_id != old.submitter_id
        }
        is_same_download = (sibling_attempts or old.download == attempts[0].download) and all(
            sibling.submitter_id in submitter_ids or sibling.content_digest in content_digests
            for sibling in sibling_attempts.values()
        )
        if not new_owner or new_owner is owner or new_owner.unmatched_reason:
            continue
        override = OwnerOverride(
            submitter_id=old.submitter_id,
            attempts=[other.number for other in owner.attempts if other.download == old.download],
            students=[new_owner.members[0].latest_id],
        )
        if owner.unmatched_reason or not resolver.student_registry.has_roster:
            if is_same_download or has_everyone_submitted:
                yield override
        elif is_same_download and old.download == attempts[0].download:
            reason = (
                f"{old.submitter_id} has gone from the download, and the same files are now under "
                f"{new_owner.id}."
            )
            yield override.model_copy(
                update={"review_reason": reason, "attempts": [old.number], "submitter_id": ""}
            )
