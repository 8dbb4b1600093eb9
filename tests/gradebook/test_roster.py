"""Tests parsing and validation of roster files."""

import pytest

from grader.common.errors import UserError
from grader.gradebook.sheets.roster import read_roster
from tests.gradebook.csv_variants import CSV_ENCODERS
from tests.support.factories import write_tree

# Each value is (roster text, pattern of the error message).
INVALID_ROSTERS = {
    "missing_header": ("Who,What\na,b\n", "no header row"),
    "duplicate_id": ("ID,Name\n1,a\n1,b\n", "line 3: the id 1 is on line 2 too"),
    "empty_id": ("ID,Name\n1,a\n,b\n", "line 3: this row has no id"),
    "extra_cell": ("Name,ID\nDoe, Jane,1\n", "line 2: it has more cells"),
    "unterminated_quote": ('ID,Name\n1,"a\n2,b\n', "line 2: a quotation mark"),
}


def parse_roster(directory, content):
    """Write `content` to a CSV file in `directory`, and return the parsed roster."""
    return read_roster(write_tree(directory, {"r.csv": content}) / "r.csv")


@pytest.mark.parametrize("encode_csv", CSV_ENCODERS.values(), ids=CSV_ENCODERS)
def test_roster_ids_and_names_are_parsed_from_each_csv_variant(tmp_path, encode_csv):
    roster = parse_roster(tmp_path, encode_csv("Name,Student ID\n李明,00123\nJosé,00124\n"))
    expected = [(["00123"], "李明"), (["00124"], "José")]
    assert [(entry.ids, entry.name) for entry in roster.entries] == expected


@pytest.mark.parametrize(("text", "error_pattern"), INVALID_ROSTERS.values(), ids=INVALID_ROSTERS)
def test_invalid_roster_raises_user_error_with_cause(tmp_path, text, error_pattern):
    with pytest.raises(UserError, match=error_pattern):
        parse_roster(tmp_path, text)


@pytest.mark.parametrize("name", ["Zoë", "Müller", "Renée", "Иван", "é"])
def test_short_non_ascii_roster_is_decoded_as_utf8(tmp_path, name):
    assert parse_roster(tmp_path, f"Name,ID\n{name},1\n").entries[0].name == name
