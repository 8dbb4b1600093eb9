"""Tests that the digests and JSON keys which earlier releases stored are unchanged."""

import json

import pytest
from pydantic import TypeAdapter

from grader.assignment.checks import BUILT_IN_RULES
from grader.assignment.rubric import Rubric
from grader.execution.script import Script
from grader.gradebook.model.events import AnyEvent, BatchEvent, EventHistory, RubricVersion
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.policy import Policy
from grader.judge.result import Result
from grader.kit.recording import KitManifest, KitRecording
from grader.submissions.precheck_record import PrecheckRecord
from grader.submissions.written import compute_answer_digest, extract_answer_fragments
from tests.support.factories import REPOSITORY_ROOT

STORED_TYPE_BY_NAME = {
    "result": Result,
    "event": AnyEvent,
    "kit manifest": KitManifest,
    "kit recording": KitRecording,
    "pre-check record": PrecheckRecord,
}


def iter_key_paths(schema, definitions, prefix=""):
    """Yield the dotted path of each key in the JSON `schema`, and the value of a constant key."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    if "const" in schema:
        yield f"{prefix}={schema['const']}"
    properties = schema.get("properties", {})
    prefix += properties.get("kind", {}).get("const", "")
    for key, child in properties.items():
        yield f"{prefix}.{key}"
        yield from iter_key_paths(child, definitions, f"{prefix}.{key}")
    for child in *schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties"):
        if isinstance(child, dict):
            yield from iter_key_paths(child, definitions, prefix)


@pytest.mark.parametrize("type_name", STORED_TYPE_BY_NAME)
def test_current_schema_contains_every_stored_key(type_name):
    expected_paths = json.loads((REPOSITORY_ROOT / "tests/stored/keys.json").read_bytes())[
        type_name
    ]
    schema = TypeAdapter(STORED_TYPE_BY_NAME[type_name]).json_schema()
    assert set(expected_paths) - set(iter_key_paths(schema, schema.get("$defs"))) == set()


def test_written_answer_digest_matches_release_0_2():
    cells = [
        {
            "cell_type": "markdown",
            "source": "## Written 1: proof\nIt's $x^2$, 对 ![a](attachment:a.png)",
            "attachments": {"a.png": {"image/png": "AAAA"}},
        },
        {
            "cell_type": "code",
            "source": "plot()",
            "outputs": [{"output_type": "display_data", "data": {"image/png": "BBBB"}}],
        },
    ]
    files = {"hw.ipynb": json.dumps({"cells": cells}).encode()}
    digests = [
        compute_answer_digest(files, extract_answer_fragments(files), title)
        for title in ("Written 1", "Written 2")
    ]
    assert digests == ["9b78e355d2ea1ba6925800691df0de49", "9b78e355d2ea1ba6925800691df0de49"]


def test_check_fingerprints_match_release_0_2():
    checks = [
        {"id": "plain", "points": 1},
        {"id": "strict", "points": 1, "seconds": 3, "tolerance": {"relative": 0.5}},
        {"id": "restricted", "points": 1, "method": {"forbid_loops": True}, "review": "loops"},
    ]
    part = {"id": "part", "title": "Part", "points": 3, "checks": checks}
    rubric = Rubric(format=1, title="Title", total=3, data={"files": ["X.npy"]}, parts=[part])
    batch = BatchEvent(assignment="small", rubric_file="rubric.toml", sources_digest="digest")
    gradebook = Gradebook(EventHistory([RubricVersion(rubric=rubric), batch]), Policy(), None)
    assert gradebook.fingerprint_by_check_id == {
        "plain": "dfbc39c87eab1d55",
        "strict": "ccc22606d7ef7053",
        "restricted": "36daff2adb055cb2",
    }


def test_script_key_matches_release_0_2():
    assert Script.from_call("ridge", (1.5, [2]), {"lam": 3}).key == "ridge:5fdb5eceecc2e43a50f0dbfc"


def test_built_in_rule_names_match_the_names_stored_in_kits():
    assert set(BUILT_IN_RULES) == {"equals_oracle", "in_order", "as_handed_in"}
