"""The progress and results of `tracegrade run`."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from tracegrade.cli.output import count, note, print_json, print_records, print_rows, say, share
from tracegrade.runner import RunResults, Trial
from tracegrade.runner.results import TrialResult

_CSV_COLUMNS = (
    "suite", "case_id", "trial", "status", "run_failure", "reason", "scenarios", "violations",
    "trace_ids",
)  # fmt: skip
_OUTPUT_LINES = 8
_OUTPUT_WIDTH = 200
_STYLES = {"FAILED": "red", "VIOLATED": "red", "UNDECIDED": "yellow"}


def report_progress(total: int) -> Callable[[Trial], None]:
    done = itertools.count(1)

    def report(trial: Trial) -> None:
        ending = trial.failure.kind if trial.failure else "finished"
        note(f"[{next(done)}/{total}] {trial.case.id}, trial {trial.number}: {ending}")

    return report


def print_run(results: RunResults, planned: int, form: str) -> None:
    if form == "json":
        print_json(results)
    elif form == "csv":
        print_records(_CSV_COLUMNS, (trial.model_dump() for trial in results.trials), form)
    else:
        _print_cases(results)
        _print_scenarios(results)
        _print_problems(results.trials)
        _print_totals(results)
    if left := planned - len(results.trials):
        note(f"warning: the run was interrupted, with {count(left, 'trial')} not started")
    if results.other_traces and results.since:
        note(
            f"warning: the data folder also holds {count(results.other_traces, 'earlier trace')}, "
            f"which `gate` counts too unless it is given --since {results.since.isoformat()}"
        )


def _print_cases(results: RunResults) -> None:
    several = len({case.suite for case in results.cases}) > 1
    print_rows(
        ("case", "scenarios", "passed", "failed", "undecided"),
        [
            (
                f"{case.suite}: {case.case_id}" if several else case.case_id,
                ", ".join(case.scenarios) or "(none)",
                f"{case.passed}/{case.trials}",
                case.failed,
                case.undecided,
            )
            for case in results.cases
        ],
    )


def _print_scenarios(results: RunResults) -> None:
    """An undecided trial counts as no pass here."""
    groups = defaultdict(list)
    for row in results.pass_k:
        groups[row["suite"], row["scenario_id"], row["agent_version"]].append(row)
    if not groups:
        return
    ks = sorted({1, results.k})
    rows = []
    for (_, scenario_id, version), own in groups.items():
        rates = {row["k"]: f"{row['pass_k_if_excluded_failed']:.3f}" for row in own}
        first = own[0]
        counts = (first["cases"] + first["cases_left_out"], first["trials"] + first["excluded"])
        rows.append((scenario_id, version or "", *counts, first["excluded"], *map(rates.get, ks)))
    say()
    columns = ("scenario", "version", "cases", "trials", "crashed or undecided")
    print_rows((*columns, *(f"pass^{k}" for k in ks)), rows)


def _print_problems(trials: Sequence[TrialResult]) -> None:
    alike: dict[tuple[str, str, str], list[TrialResult]] = defaultdict(list)
    for trial in trials:
        if trial.reason:
            alike[trial.status.upper(), trial.case_id, trial.reason].append(trial)
        broken = {f"{v.invariant_id} ({v.severity}): {v.reason}": None for v in trial.violations}
        for reason in broken:
            alike["VIOLATED", trial.case_id, reason].append(trial)
    if alike:
        say()
    shown_outputs = set()
    for (label, case_id, reason), own in alike.items():
        numbers = ", ".join(str(trial.trial) for trial in own)
        say(
            f"{label:<10}{case_id}, trial{'s' * (len(own) > 1)} {numbers}: {reason}", _STYLES[label]
        )
        if own[0].trace_ids:
            say(f"{'':<10}trace {own[0].trace_ids[0]}", "dim")
        if (output := own[0].output) and output not in shown_outputs:
            shown_outputs.add(output)
            for line in output.splitlines()[-_OUTPUT_LINES:]:
                say(f"{'':<10}| {line[-_OUTPUT_WIDTH:]}", "dim")


def _print_totals(results: RunResults) -> None:
    statuses = Counter(trial.status for trial in results.trials)
    failures = Counter(trial.run_failure for trial in results.trials if trial.run_failure)
    kinds = ", ".join(f"{number:,} {kind}" for kind, number in sorted(failures.items()))
    violating = sum(bool(trial.violations) for trial in results.trials)
    say(
        f"\n{count(len(results.trials), 'trial')}: {statuses['passed']:,} passed, "
        f"{statuses['failed']:,} failed{f' ({kinds})' if kinds else ''}, "
        f"{statuses['undecided']:,} undecided. {violating:,} broke an invariant."
    )
    always, cases = sum(case.passed == results.k for case in results.cases), len(results.cases)
    every = f"all {results.k:,} trials" if results.k > 1 else "their trial"
    say(
        f"pass^{results.k}: {share(always, cases, always / cases)} of cases passed {every}.", "bold"
    )
