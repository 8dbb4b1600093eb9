"""Defines Workload, the input from which a runner's LoadRequest is built."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from grader.common.limits import BYTES_PER_MB, Limits
from grader.common.sources import is_notebook, is_source_file
from grader.execution.protocol import LoadRequest

_SLOW_IMPORT_PATTERN = re.compile(
    rb"matplotlib|pylab|sklearn|pandas|scipy\.(?:io|linalg|optimize|stats|special)|scipy"
)
_FILE_OVERHEAD_BYTES = 8192  # The disk space that a file uses in addition to its content.


@dataclass(frozen=True)
class Workload:
    """A submission's files, and the names that they must define."""

    files: Mapping[str, bytes]
    data_files: Mapping[str, bytes]
    required_names: Sequence[str]
    preferred_files: Sequence[str] = ()
    packages: Sequence[str] = ()  # The packages that the assignment lets students import.
    traced_files: Sequence[str] = ()  # The files that some function is forbidden to use.
    should_render_figures: bool = False
    provided_names: Sequence[str] = ()

    def estimate_disk_bytes(self) -> int:
        contents = [*self.files.values(), *self.data_files.values()]
        return sum(len(content) + _FILE_OVERHEAD_BYTES for content in contents)

    def find_slow_libraries(self) -> set[str]:
        """Return the slow-to-import libraries that the runner is likely to need.

        Decoding an argument may import pandas or PyTorch even if the submission never names them.
        """
        libraries = {
            match.decode().replace("pylab", "matplotlib")
            for name, content in self.files.items()
            if is_source_file(name)
            for match in _SLOW_IMPORT_PATTERN.findall(content)
        }
        libraries |= {"pandas", "torch"}.intersection(self.packages)
        return libraries | ({"ipykernel"} if any(map(is_notebook, self.files)) else set())

    def build_load_request(self, limits: Limits, skipped_keys: Iterable[str]) -> LoadRequest:
        return LoadRequest(
            dict(self.files),
            dict(self.data_files),
            list(self.required_names),
            list(self.preferred_files),
            list(self.packages),
            sorted(skipped_keys),
            limits.statement_seconds,
            limits.load_seconds,
            limits.output_mb * BYTES_PER_MB,
            limits.answer_mb * BYTES_PER_MB,
            list(self.traced_files),
            self.should_render_figures,
            list(self.provided_names),
        )
