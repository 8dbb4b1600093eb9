"""Tests the keyboard shortcuts in keys.js against the controls in index.html."""

import re

from grader.common.paths import PACKAGE_DIRECTORY

STATIC_DIRECTORY = PACKAGE_DIRECTORY / "marking/static"


def test_every_shortcut_action_has_a_button_or_an_input_field():
    script = (STATIC_DIRECTORY / "keys.js").read_text("utf-8")
    html = (STATIC_DIRECTORY / "index.html").read_text("utf-8")
    shortcut_table = re.search(r"const ACTION_BY_KEY = {(.*?)};", script, re.S)[1]
    shortcut_actions = set(re.findall(r': "(\w+)"', shortcut_table))
    button_actions = set(re.findall(r'data-do="(\w+)"', html))
    field_actions = {"typeScore", "typeComment", "typeSearch", "hideNames"}
    assert shortcut_actions - button_actions == field_actions
