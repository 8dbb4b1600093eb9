"""Tests archive extraction: size, count and depth limits, path traversal, and symlinks."""

import io
import os
import stat
import tarfile
import zipfile

import pytest

from grader.submissions.entries import SubmissionRejectedError, iter_path_entries
from grader.submissions.files import read_files
from tests.support.factories import build_7z_archive, build_zip_archive, write_tree

OVERSIZED_BYTE_COUNT = 101 * 2**20


def build_nested_zip(depth):
    return build_zip_archive({"a.zip": build_nested_zip(depth - 1)} if depth > 1 else {"a.py": ""})


def build_zip_with_symlink(target):
    member = zipfile.ZipInfo("link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return build_zip_archive({member: target, "a.py": ""})


def build_bzip2_zip():
    member = zipfile.ZipInfo("a.py")
    member.compress_type = zipfile.ZIP_BZIP2
    return build_zip_archive({member: ""})


def build_tarball(member_name, byte_count=0):
    """Return a gzipped tar archive with one member of `byte_count` zero bytes."""
    buffer, member = io.BytesIO(), tarfile.TarInfo(member_name)
    member.size = byte_count
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        archive.addfile(member, io.BytesIO(bytes(byte_count)))
    return buffer.getvalue()


def read_submission(directory):
    return read_files(iter_path_entries(directory))


# Each value is (factory of the submitted files, pattern of the error message).
REJECTED_ARCHIVES = {
    "oversized_zip_member": (
        lambda: {"a.zip": build_zip_archive({"big": bytes(OVERSIZED_BYTE_COUNT)})},
        "larger than 100 MB",
    ),
    "oversized_hidden_tar_member": (
        lambda: {"a.tgz": build_tarball(".hidden", OVERSIZED_BYTE_COUNT)},
        "larger than 100 MB unpacked",
    ),
    "too_many_members": (
        lambda: {"a.zip": build_zip_archive({f"{index}.py": "" for index in range(2001)})},
        "more than 2000 files",
    ),
    "nesting_too_deep": (lambda: {"a.zip": build_nested_zip(4)}, "nested more than 3"),
    "zip_path_traversal": (
        lambda: {"a.zip": build_zip_archive({"../a.py": ""})},
        "'../a.py' leads out",
    ),
    "absolute_posix_path": (
        lambda: {"a.zip": build_zip_archive({"/a.py": ""})},
        "'/a.py' leads out",
    ),
    "absolute_windows_path": (
        lambda: {"a.zip": build_zip_archive({"C:\\a.py": ""})},
        "'C:/a.py' leads out",
    ),
    "tar_path_traversal": (
        lambda: {"a.tar.gz": build_tarball("x/../../a.py")},
        "'x/../../a.py' leads out",
    ),
    "external_symlink": (
        lambda: {"a.zip": build_zip_with_symlink("../other")},
        "link that leads out",
    ),
    "bzip2_compression": (lambda: {"a.zip": build_bzip2_zip()}, "other than Deflate"),
    "truncated_zip": (
        lambda: {"a.zip": build_zip_archive({"a.py": "x" * 99})[:-30]},
        "a.zip cannot be read",
    ),
}
ACCEPTED_ARCHIVES = {
    "maximum_nesting_depth": {"a.zip": build_nested_zip(3)},
    "internal_symlink": {"a.zip": build_zip_with_symlink("a.py")},
    "dot_prefixed_tar_path": {"a.tgz": build_tarball("./x/a.py")},
}


@pytest.mark.parametrize(
    ("build_files", "error_pattern"), REJECTED_ARCHIVES.values(), ids=REJECTED_ARCHIVES
)
def test_unsafe_or_unreadable_archive_is_rejected_with_cause(tmp_path, build_files, error_pattern):
    write_tree(tmp_path, build_files())
    with pytest.raises(SubmissionRejectedError, match=error_pattern):
        read_submission(tmp_path)


@pytest.mark.parametrize("files", ACCEPTED_ARCHIVES.values(), ids=ACCEPTED_ARCHIVES)
def test_archive_within_limits_is_extracted(tmp_path, files):
    assert read_submission(write_tree(tmp_path, files))["a.py"] == b""


@pytest.mark.skipif(os.name == "nt", reason="requires symlinks and FIFOs")
def test_directory_scan_skips_fifo_and_virtualenv_and_rejects_external_symlink(tmp_path):
    directory = write_tree(tmp_path / "ann", {"a.py": "1", "env/pyvenv.cfg": ""})
    (directory / "env" / "python").symlink_to(tmp_path)
    (directory / "b.py").symlink_to("a.py")
    os.mkfifo(directory / "pipe.py")
    assert read_submission(directory) == {"a.py": b"1", "b.py": b"1"}
    (directory / "bob").symlink_to(tmp_path)
    with pytest.raises(SubmissionRejectedError, match="bob is a link"):
        read_submission(directory)


@pytest.mark.parametrize(
    ("byte_count", "password"),
    [(10, "secret"), pytest.param(OVERSIZED_BYTE_COUNT, None, marks=pytest.mark.extended)],
    ids=["encrypted", "oversized"],
)
def test_encrypted_or_oversized_7z_archive_is_not_extracted(tmp_path, byte_count, password):
    archive = build_7z_archive({"a.py": bytes(byte_count)}, password)
    assert read_submission(write_tree(tmp_path, {"a.7z": archive})) == {"a.7z": archive}
