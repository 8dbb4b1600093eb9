"""Converts a 7z archive to a tar archive.

A 7z header is itself compressed and can declare any size, so the archive is opened in a subprocess
with memory and time limits.
"""

import contextlib
import io
import os
import subprocess
import sys
import tarfile

_CONVERSION_TIMEOUT = 60
_MEMORY_LIMIT_BYTES = 2**31


def convert_7z_to_tar(content: bytes, max_bytes: int) -> bytes | None:
    """Return the 7z archive `content` as a tar archive.

    Return None if the archive is corrupt, encrypted or larger than `max_bytes` when extracted.
    """
    # The Gradescope autograder sets this variable.
    python_executable = os.environ.get("GRADER_SEVEN_ZIP_PYTHON", sys.executable)
    command = [python_executable, "-P", __file__, str(max_bytes)]
    with contextlib.suppress(subprocess.SubprocessError):
        return subprocess.run(
            command, input=content, capture_output=True, timeout=_CONVERSION_TIMEOUT, check=True
        ).stdout
    return None


def _convert_stdin_to_tar(max_bytes: int) -> None:
    import py7zr
    from py7zr.io import BytesIOFactory

    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_LIMIT_BYTES, _MEMORY_LIMIT_BYTES))
    buffer_factory = BytesIOFactory(max_bytes)
    with py7zr.SevenZipFile(io.BytesIO(sys.stdin.buffer.read())) as archive:
        if sum(member.uncompressed + tarfile.BLOCKSIZE for member in archive.list()) > max_bytes:
            sys.exit(f"the extracted archive exceeds max_bytes={max_bytes}")
        archive.extractall(factory=buffer_factory)
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
        for name, file in buffer_factory.products.items():
            member = tarfile.TarInfo(name)
            member.size = file.size()
            file.seek(0)
            tar.addfile(member, io.BytesIO(file.read()))


if __name__ == "__main__":
    _convert_stdin_to_tar(int(sys.argv[1]))
