"""Tests layout detection of a bulk download, and its division into per-student attempts."""

import stat
import zipfile
from types import SimpleNamespace

import pytest

from grader.batch.intake.download import open_download
from grader.common.errors import UserError
from grader.submissions.entries import SubmissionRejectedError
from grader.submissions.files import read_files
from tests.support.factories import build_zip_archive, write_tree


def read_download(path):
    """Return the `layout`, `files_by_submitter` and `skipped_files` of the download at `path`."""
    with open_download(path, ["p3.py", "hw-1.py"]) as download:
        return SimpleNamespace(
            layout=download.layout,
            files_by_submitter={
                attempt.submitter_id: read_files(attempt.iter_entries())
                for attempt in download.attempts
            },
            skipped_files=download.skipped_files,
        )


def test_plain_layout_is_parsed_identically_from_directory_and_zip(tmp_path):
    files = {
        "ann.ipynb": "1",
        "ann.pdf": "2",
        "bo/x/a.py": "3",
        "j.doe.py": "4",
        "list.csv": "",
        ".DS_Store": "",
    }
    expected_files = {
        "ann": {"ann.ipynb": b"1", "ann.pdf": b"2"},
        "bo": {"a.py": b"3"},
        "j.doe": {"j.doe.py": b"4"},
    }
    archive = build_zip_archive({f"class/{name}": text for name, text in files.items()})
    write_tree(tmp_path, {"class.zip": archive})
    for path in write_tree(tmp_path / "class", files), tmp_path / "class.zip":
        download = read_download(path)
        assert download.layout == "plain"
        assert download.files_by_submitter == expected_files
        assert download.skipped_files == ["list.csv"]


def test_external_symlink_in_zipped_download_rejects_only_its_attempt(tmp_path):
    symlink = zipfile.ZipInfo("bo/link")
    symlink.external_attr = (stat.S_IFLNK | 0o777) << 16
    write_tree(tmp_path, {"class.zip": build_zip_archive({symlink: "/etc/hostname", "a.py": ""})})
    with open_download(tmp_path / "class.zip", []) as download:
        valid_attempt, invalid_attempt = download.attempts
        assert read_files(valid_attempt.iter_entries()) == {"a.py": b""}
        with pytest.raises(SubmissionRejectedError, match="link is a link"):
            read_files(invalid_attempt.iter_entries())


def test_file_names_with_dates_are_not_detected_as_canvas_layout(tmp_path):
    write_tree(tmp_path, {"ann_2026_01_hw.py": "", "bo_2026_02_hw.py": ""})
    download = read_download(tmp_path)
    assert download.layout == "plain"
    assert len(download.files_by_submitter) == 2


def test_canvas_layout_keeps_latest_reupload_and_preserves_numbered_file_names(tmp_path):
    file_names = [
        "a_1_10_p3.py",
        "a_1_9_p3-2.py",
        "a_1_11_p3-1.py",
        "a_1_12_hw-1.py",
        "b_2_20_part-1.py",
        "b_2_21_part-2.py",
        "LATE_anon_x7_30_a.py",
    ]
    download = read_download(write_tree(tmp_path, {name: name for name in file_names}))
    files_by_submitter = download.files_by_submitter
    assert download.layout == "canvas"
    assert files_by_submitter["1"] == {"p3.py": b"a_1_11_p3-1.py", "hw-1.py": b"a_1_12_hw-1.py"}
    assert list(files_by_submitter["2"]) == ["part-1.py", "part-2.py"]
    assert list(files_by_submitter["x7"]) == ["a.py"]


def test_flat_and_legacy_moodle_names_are_parsed_into_id_and_file_name(tmp_path):
    files = {
        "Ann A_7_assignsubmission_file_my_p3.py": "",
        "Bo B_8_assignsubmission_file_/p3.py": "",
    }
    download = read_download(write_tree(tmp_path, files))
    assert download.files_by_submitter == {"7": {"my_p3.py": b""}, "8": {"p3.py": b""}}


def test_empty_or_nonexistent_download_raises_user_error(tmp_path):
    with pytest.raises(UserError, match="holds no submissions"):
        read_download(tmp_path)
    with pytest.raises(UserError, match="does not exist"):
        read_download(tmp_path / "none")
