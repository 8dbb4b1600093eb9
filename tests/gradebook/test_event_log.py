"""Tests the append-only event log and its replica."""

import shutil

import pytest

from grader.common.errors import UserError
from grader.gradebook.model.events import PolicyVersion
from grader.gradebook.storage.event_log import EventLog, open_database


@pytest.fixture
def event_log(tmp_path):
    event_log = EventLog(tmp_path)
    event_log.append_events(PolicyVersion(text="first"), PolicyVersion(text="second"))
    return event_log


def read_texts(directory):
    return [(event.number, event.text) for event in EventLog(directory).read_events().all_events]


def test_two_writers_append_consecutive_event_numbers(event_log, tmp_path):
    EventLog(tmp_path).append_events(PolicyVersion(text="third"))
    event_log.append_events(PolicyVersion(text="fourth"))
    assert read_texts(tmp_path) == list(enumerate(["first", "second", "third", "fourth"], 1))


@pytest.mark.parametrize(
    "statement",
    ["DELETE FROM records WHERE number = 1", "UPDATE records SET record = record || ' '"],
    ids=["deleted row", "modified row"],
)
def test_corruption_is_detected_and_the_replica_restores_the_log(event_log, tmp_path, statement):
    with open_database(event_log.path) as database:
        database.execute(statement)
    with pytest.raises(UserError, match=str(event_log.replica_path)):
        read_texts(tmp_path)
    shutil.copy(event_log.replica_path, event_log.path)
    assert read_texts(tmp_path) == [(1, "first"), (2, "second")]


def test_log_that_is_older_than_its_replica_is_rejected(event_log, tmp_path):
    backup = event_log.path.read_bytes()
    event_log.append_events(PolicyVersion(text="third"))
    event_log.path.write_bytes(backup)
    with pytest.raises(UserError, match=str(event_log.replica_path)):
        EventLog(tmp_path).synchronize_replica()


def test_missing_replica_is_recreated(event_log):
    event_log.replica_path.unlink()
    event_log.synchronize_replica()
    assert read_texts(event_log.replica_path.parent) == [(1, "first"), (2, "second")]
