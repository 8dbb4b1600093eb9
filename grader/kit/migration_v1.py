"""Converts a recording.bin of version 1 to version 2, in memory."""

from collections.abc import Mapping
from typing import Any

from grader.execution.script import Script
from grader.values.serialization import encode


def migrate_recording(
    recording: dict[str, Any],
    function_by_check_id: Mapping[str, str],
    parameters_by_function: Mapping[str, list[str]],
) -> dict[str, Any]:
    """Return the version 1 `recording` in the format of version 2.

    Version 1 stores a tuple of arguments for each case, and each call's result under "replies".
    """

    def convert_results(result_by_key: dict[str, Any]) -> dict[str, Any]:
        return {
            key: {
                "value": encode(result["value"]),
                "error": result["fault"]["kind"] if result["fault"] else "",
                "step": 0,
                "parameters": {0: parameters_by_function.get(key.partition(":")[0], [])},
                "changed": result["changed"],
                "shared": result["shared"],
            }
            for key, result in result_by_key.items()
        }

    cases = {
        check_id: [
            {"script": Script.from_call(function, args).encoded_bytes}
            for args in recording["inputs"][check_id]
        ]
        for check_id, function in function_by_check_id.items()
    }
    mistakes = [
        mistake | {"runs": convert_results(mistake["replies"])} for mistake in recording["mistakes"]
    ]
    return {"cases": cases, "runs": convert_results(recording["replies"]), "mistakes": mistakes}
