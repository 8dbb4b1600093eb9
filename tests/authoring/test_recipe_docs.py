"""Tests that docs/recipes.md is consistent with the source files in examples/recipes."""

import re

from tests.support.factories import EXAMPLES_DIRECTORY, REPOSITORY_ROOT

RECIPES_DIRECTORY = EXAMPLES_DIRECTORY / "recipes"
SUPPORT_FILE_NAMES = "data.py", "public_rules.py", "mistakes.py"


def test_recipe_docs_quote_every_recipe_verbatim_in_at_most_15_lines():
    page_text = (REPOSITORY_ROOT / "docs/recipes.md").read_text("utf-8")
    code_blocks = re.findall(r"```python\n(.*?)```", page_text, re.S)
    source_files = [
        *RECIPES_DIRECTORY.glob("rubrics/recipes/*.py"),
        RECIPES_DIRECTORY / "reference/recipes/mistakes.py",
    ]
    source_by_file_name = {file.name: file.read_text() for file in source_files}
    stale_blocks = [
        block
        for block in code_blocks
        if not any(block in source for source in source_by_file_name.values())
    ]
    assert stale_blocks == []
    for file_name, source in source_by_file_name.items():
        if file_name not in SUPPORT_FILE_NAMES:
            recipe_source = source.partition("\n\n\n")[2]
            assert recipe_source in code_blocks
            assert len(recipe_source.splitlines()) <= 15
