"""Tests the loading of a rubric and its checks, and the generated schema and templates."""

import pytest

from grader.assignment.handout import build_template
from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from grader.assignment.rubric import generate_json_schema
from grader.authoring.starter import write_starter_assignment
from grader.common.errors import UserError
from tests.support.factories import REPOSITORY_ROOT, replace_in_file

# Each case is (old_text, new_text, expected_message).
INVALID_RUBRIC_EDITS = {
    "misspelled key": (
        "public = true",
        "pubilc = true",
        "parts[error].checks[error_small].pubilc: unknown key",
    ),
    "wrong part total": (
        "points = 6",
        "points = 7",
        "parts[error]: points is 7, but the checks add up to 6",
    ),
    "wrong rubric total": ("total = 10", "total = 11", "total is 11, but the parts add up to 10"),
    "unknown check id": ("error_large", "error_larg", "checks[error_larg].id: "),
    "suggestion for unknown check id": ("error_large", "error_larg", "Did you mean 'error_large'?"),
    "duplicate check id": ("error_large", "error_small", "'error_small' appears 2 times"),
    "non-numeric points": ("points = 6", 'points = "six"', "parts[error].points: "),
    "TOML syntax error": ("points = 6", "points = 6,5", "line 9"),
    "capitalised key": ("points = 6", "Points = 6", "parts[error].Points: unknown key"),
    "unsupported format version": ("format = 1", "format = 2", "format: "),
    "negative timeout": (
        "total = 10",
        "total = 10\n[limits]\ncall_seconds = -1",
        "limits.call_seconds: ",
    ),
}


@pytest.fixture
def rubric_file(tmp_path):
    write_starter_assignment(tmp_path / "mine")
    return tmp_path / "mine/rubrics/mine/rubric.toml"


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    INVALID_RUBRIC_EDITS.values(),
    ids=INVALID_RUBRIC_EDITS,
)
def test_invalid_rubric_raises_user_error_naming_the_file_and_field(
    rubric_file, old_text, new_text, expected_message
):
    replace_in_file(rubric_file, old_text, new_text)
    with pytest.raises(UserError) as error_info:
        load_assignment(locate_assignment(str(rubric_file)))
    assert str(rubric_file) in str(error_info.value)
    assert expected_message in str(error_info.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_rubric_with_a_byte_order_mark_and_crlf_is_decoded(rubric_file, encoding):
    rubric_text = rubric_file.read_text().replace("My assignment", "Übung für Anfänger")
    rubric_file.write_text(rubric_text, encoding=encoding, newline="\r\n")
    assert locate_assignment(str(rubric_file)).read_rubric().title == "Übung für Anfänger"


def test_cp1252_rubric_raises_user_error_requesting_utf8(rubric_file):
    rubric_file.write_text("# Übung", encoding="cp1252")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        locate_assignment(str(rubric_file))


def test_exception_in_a_checks_module_raises_user_error_with_the_line_number(rubric_file):
    replace_in_file(rubric_file.with_name("checks.py"), "import check", "import check\noops")
    with pytest.raises(UserError, match=r"checks\.py, line 4.*oops"):
        load_assignment(locate_assignment(str(rubric_file)))


def test_based_on_loads_bundled_checks_for_a_rubric_in_another_directory(tmp_path):
    copied_rubric_file = tmp_path / "fall.toml"
    copied_rubric_file.write_bytes(
        b'based_on = "svm"\n' + (REPOSITORY_ROOT / "rubrics/svm/rubric.toml").read_bytes()
    )
    assignment = load_assignment(locate_assignment(str(copied_rubric_file)))
    assert "solve_dual" in assignment.checks_by_function


@pytest.mark.parametrize("assignment_name", ["hw1", "svm"])
def test_committed_templates_equal_the_generated_templates(assignment_name):
    paths = locate_assignment(assignment_name)
    for file_name, generated_content in build_template(paths).items():
        committed_text = (paths.template_directory / file_name).read_text(encoding="utf-8")
        assert committed_text == generated_content.decode()


def test_committed_json_schema_equals_the_generated_schema():
    committed_schema = (REPOSITORY_ROOT / "docs/rubric.schema.json").read_text(encoding="utf-8")
    assert committed_schema == generate_json_schema()
