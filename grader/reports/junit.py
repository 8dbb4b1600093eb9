"""Formats a result as JUnit XML, with a test suite per part and a test case per check that ran."""

from xml.etree.ElementTree import Element, SubElement, tostring

from grader.judge.result import Outcome, Result
from grader.reports.plain import format_single_line
from grader.reports.terminal import check_message

_TAG_BY_OUTCOME = {
    Outcome.WRONG: "failure",
    Outcome.CODE_FAILED: "error",
    Outcome.GRADER_FAILED: "skipped",
    Outcome.UNDECIDED: "skipped",
}


def build_junit_xml(result: Result) -> bytes:
    root = Element("testsuites")
    if result.reason:
        case = SubElement(SubElement(root, "testsuite", name="loading"), "testcase", name="loading")
        SubElement(case, "error", message=format_single_line(result.reason))
    for part in result.parts:
        if checks := [check for check in part.checks if check.outcome is not Outcome.NOT_RUN]:
            suite = SubElement(root, "testsuite", name=part.id)
            for check in checks:
                case = SubElement(suite, "testcase", classname=part.id, name=check.id)
                if check.failure:
                    message = format_single_line(check.failure.message)
                    element = SubElement(case, _TAG_BY_OUTCOME[check.outcome], message=message)
                    element.text = check_message(check)
    for node in [root, *root]:
        for attribute, tag in ("tests", "testcase"), ("failures", "failure"), ("errors", "error"):
            node.set(attribute, str(len(node.findall(f".//{tag}"))))
    return bytes(tostring(root, "utf-8", xml_declaration=True))
