"""A decision as JUnit XML, and as Markdown for a pull request. Text from traces stays text."""

import re
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from tracegrade.release.comparison import counts_of
from tracegrade.release.decision import Decision, Figure

HEADLINES = {
    "passed": "Passed: nothing blocks this build",
    "blocked": "Blocked: do not ship this build",
    "undecided": "Undecided: there is too little evidence",
}
COMPARISON_COLUMNS = ("figure", "baseline", "this build", "change [95% interval]", "status")

_MOST_LINES = 40
_JUNIT_ELEMENT = {
    "blocked": "failure",
    "undecided": "error",
    "flagged": "skipped",
    "waived": "skipped",
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def comparison_rows(decision: Decision) -> list[tuple[str, ...]]:
    several = len({finding.suite for finding in decision.findings}) > 1
    return [
        (
            f"{finding.suite}: " * several + finding.name,
            figure_cell(finding.baseline),
            figure_cell(finding.current),
            str(finding.change),
            finding.status,
        )
        for finding in decision.compared()
    ]


def figure_cell(figure: Figure | None) -> str:
    assert figure is not None
    # A figure at another mix is not the ratio of its counts.
    reweighted = abs(figure.total / figure.runs - figure.value) >= 0.0005
    return f"{figure.value:.3f} ({'unweighted ' * reweighted}{counts_of(figure)})"


def junit_xml(decision: Decision) -> bytes:
    root = ElementTree.Element("testsuites", name="tracegrade gate")
    for name in dict.fromkeys(finding.suite for finding in decision.findings):
        suite = ElementTree.SubElement(root, "testsuite", name=_xml(name))
        for finding in (each for each in decision.findings if each.suite == name):
            group = _xml(f"{name}.{finding.kind}")
            case = ElementTree.SubElement(
                suite, "testcase", classname=group, name=_xml(finding.name)
            )
            if element := _JUNIT_ELEMENT.get(finding.status):
                ElementTree.SubElement(case, element, message=_xml(finding.reason))
            said = f"{finding.status}: {finding.reason}"
            ElementTree.SubElement(case, "system-out").text = _xml(said)
    for parent in (root, *root):
        counted = {
            "tests": "testcase",
            "failures": "failure",
            "errors": "error",
            "skipped": "skipped",
        }
        for attribute, element in counted.items():
            parent.set(attribute, str(sum(1 for _ in parent.iter(element))))
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def _xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)


def pull_request_summary(decision: Decision) -> str:
    findings = [
        f"- **{finding.status}** {markdown_text(f'{finding.suite}: {finding.reason}')}"
        for finding in decision.needing_attention()
    ]
    rows = [(markdown_text(name), *cells) for name, *cells in comparison_rows(decision)]
    sections = (
        [f"### tracegrade gate. {HEADLINES[decision.verdict]}"],
        _at_most(findings),
        _at_most(markdown_table(COMPARISON_COLUMNS, rows)) if rows else [],
        [f"- Note: {markdown_text(note)}" for note in decision.notes],
    )
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _at_most(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], "", f"and {more:,} more"] if more > 0 else lines


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = (columns, ["---"] * len(columns), *rows)
    return ["| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines]


def markdown_text(text: str) -> str:
    """A code span, in which nothing is a link, a mention, an image or HTML."""
    line = " ".join(_xml(text).split())
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"
