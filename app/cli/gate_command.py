"""`tracegrade gate`: ship or not, and why."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tracegrade.cli.options import format_option, option
from tracegrade.cli.release_options import OUTPUT_FILE, Release, release_options, write_file

if TYPE_CHECKING:
    from tracegrade.release.decision import Decision

_STYLES = {"passed": "green", "blocked": "red", "undecided": "yellow", "flagged": "yellow"}
_CSV_COLUMNS = ("suite", "kind", "name", "status", "scenario_id", "metric", "p_value", "reason")


@click.command()
@release_options
@option("--save-baseline", type=OUTPUT_FILE, help="If the build passes, save it as a baseline.")
@option("--junit", type=OUTPUT_FILE, help="Write the findings as JUnit XML.")
@option("--summary", type=OUTPUT_FILE, help="Write them as Markdown, for a pull request.")
@format_option
def gate(
    release: Release,
    save_baseline: Path | None,
    junit: Path | None,
    summary: Path | None,
    form: str,
) -> None:
    """Decide whether a build may ship.

    Exits 0 if it may, 1 if it is blocked, and 3 if there is too little evidence to say.
    """
    from tracegrade.cli.output import note, print_json, print_records
    from tracegrade.release.ci_files import junit_xml, pull_request_summary

    decision = release.decision
    if form == "json":
        print_json(decision)
    elif form == "csv":
        print_records(_CSV_COLUMNS, (finding.model_dump() for finding in decision.findings), form)
    else:
        _print_decision(decision)
    if junit:
        write_file(junit, junit_xml(decision))
    if summary:
        write_file(summary, pull_request_summary(decision).encode())
    if save_baseline and decision.verdict == "passed":
        write_file(save_baseline, release.current.model_dump_json(indent=1).encode())
    elif save_baseline:
        note(f"{save_baseline} was not written, since only a build that passes is a baseline.")
    raise SystemExit(decision.exit_status)


def _print_decision(decision: "Decision") -> None:
    from tracegrade.cli.output import print_rows, say
    from tracegrade.release.ci_files import COMPARISON_COLUMNS, HEADLINES, comparison_rows

    if rows := comparison_rows(decision):
        print_rows(COMPARISON_COLUMNS, rows)
        say()
    met = [f for f in decision.findings if f.status == "passed" and f.kind != "comparison"]
    for finding in (*met, *reversed(decision.needing_attention())):
        line = f"{finding.status.upper():<10}{finding.suite}: {finding.reason}"
        say(line, _STYLES.get(finding.status, ""))
    for remark in decision.notes:
        say(f"{'NOTE':<10}{remark}")
    say(f"\n{HEADLINES[decision.verdict]}", f"bold {_STYLES[decision.verdict]}")
