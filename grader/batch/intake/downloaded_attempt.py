"""Defines DownloadedAttempt, an attempt whose files are still in a bulk download."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from grader.gradebook.timestamps import Timestamp
from grader.submissions.entries import FileEntry


@dataclass(frozen=True)
class TopLevelItem:
    """A file or directory at the top level of a bulk download."""

    name: str
    is_directory: bool
    list_entries: Callable[[], Iterable[FileEntry]]


@dataclass
class DownloadedAttempt:
    submitter_id: str  # the id in the download, which may denote a team or match no student
    layout: str = "plain"
    name: str = ""
    time: Timestamp | None = None
    marked_late: bool | None = None  # Canvas provides this flag instead of a time.
    upload: int = 0  # Canvas's increasing id of the newest file, which is equal for teammates
    feedback_path: str = ""  # the path at which the LMS expects the page in a feedback zip file
    # Each item is paired with its path within the submission.
    items: list[tuple[str, TopLevelItem]] = field(default_factory=list)

    def iter_entries(self) -> Iterator[FileEntry]:
        """Yield each file of the attempt, named by its path within the submission."""
        for name, item in self.items:
            for entry in item.list_entries():
                path = f"{name}/{entry.name}".lstrip("/") if item.is_directory else name
                yield replace(entry, name=path)
