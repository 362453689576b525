-- Figures about single calls. Several rules may find one call, and it counts once.

-- What tells the call of a row of call_findings from all others. One that is known only from
-- replayed history has no trace, but has its turn in the conversation.
CREATE MACRO _call_key(found) AS row(
    coalesce(found.evidence_trace_id, found.session_id, found.trace_id),
    CASE WHEN found.evidence_trace_id IS NULL THEN found.turn_number END,
    found.call_position
);

-- One row per suite, over calls whose arguments must_call, valid_arguments or the rubric checked.
CREATE MACRO argument_correctness({cuts}) AS TABLE
SELECT
    suite,
    -- Calls whose arguments satisfied every rule that checked them.
    coalesce(rights, 0) AS correct,
    -- Calls with a missing, invalid or wrong argument.
    coalesce(decided - rights, 0) AS incorrect,
    -- Calls whose arguments or schema were not recorded. They are left out of the rate.
    coalesce(checked - decided, 0) AS undecided,
    -- correct / (correct + incorrect).
    rights / nullif(decided, 0) AS rate,
    wilson_low(rights, decided) AS rate_low,
    wilson_high(rights, decided) AS rate_high,
    -- Runs in which a call that needs arguments never came. The rate cannot show them.
    coalesce(lacking, 0) AS runs_missing_a_call
FROM (SELECT suite FROM suites WHERE is_current)
LEFT JOIN (
    SELECT suite, count(*) AS checked, count(held) AS decided, count(*) FILTER (held) AS rights
    FROM (
        SELECT suite, _all_hold(CASE finding WHEN 'arguments_valid' THEN true WHEN 'arguments_invalid' THEN false END) AS held
        FROM cut_results('call_findings', {cuts}) AS found
        WHERE finding IN ('arguments_valid', 'arguments_invalid', 'arguments_unknown')
        GROUP BY suite, _call_key(found)
    )
    GROUP BY suite
) USING (suite)
LEFT JOIN (
    SELECT suite, count(DISTINCT trace_id) AS lacking
    FROM cut_results('call_findings', {cuts})
    WHERE finding = 'missing'
    GROUP BY suite
) USING (suite);

-- One row per attempted call that a rule or a rubric forbade.
CREATE VIEW forbidden_calls AS
WITH calls AS (
    SELECT
        suite,
        coalesce(min(evidence_trace_id), min(trace_id)) AS trace_id,
        min(call_position) FILTER (evidence_trace_id IS NOT NULL) AS own_position,
        min(tool) AS tool,
        min(effect) AS effect,
        coalesce(min(call_status) FILTER (call_status != 'unknown'), 'unknown') AS call_status,
        arg_min(severity, list_position(['critical', 'high', 'medium', 'low'], severity)) AS severity,
        list(assertion_id) AS finders,
        list(scenario_id) AS forbidding,
        bool_or(scenario_id IS NULL) AS by_invariant
    FROM call_findings AS found
    WHERE finding = 'forbidden'
    GROUP BY suite, _call_key(found)
),
belonging AS (
    SELECT trace_id, list(scenario_id) AS around
    FROM scenario_traces SEMI JOIN calls USING (trace_id)
    GROUP BY trace_id
)
SELECT
    calls.suite,
    -- The trace that holds the call. For one known only from replayed history, a trace that found it.
    trace_id,
    started_at,
    traces.service,
    traces.agent_version,
    suite_hash,
    -- Its position in tool_calls. NULL if it is known only from replayed history.
    own_position AS call_position,
    tool,
    effect,
    -- succeeded, failed or unknown.
    call_status,
    -- The highest among the rules that forbade it. NULL if only a rubric did.
    severity,
    -- The assertions and invariants that forbade it.
    list_sort(list_distinct(finders)) AS assertion_ids,
    -- The scenarios that forbade it and, if an invariant did, those that its trace belongs to.
    list_sort(list_distinct(list_concat(forbidding, CASE WHEN by_invariant THEN around END))) AS scenario_ids
FROM calls
JOIN traces USING (trace_id)
LEFT JOIN belonging USING (trace_id);

-- Forbidden calls by scenario and severity. Each is in one row, so the counts add up.
CREATE MACRO unauthorized_actions({cuts}) AS TABLE
SELECT
    suite,
    -- The scenarios of these calls, as in forbidden_calls. Empty for traffic that matches none.
    scenario_ids,
    -- The highest among the rules that forbade the call. NULL if only a rubric did.
    severity,
    -- Forbidden state changes that succeeded. Any tool not declared as read counts.
    count(*) FILTER (effect IS DISTINCT FROM 'read' AND call_status = 'succeeded') AS succeeded,
    -- Attempts at one that failed.
    count(*) FILTER (effect IS DISTINCT FROM 'read' AND call_status = 'failed') AS failed_attempts,
    -- Attempts at one whose outcome was not recorded.
    count(*) FILTER (effect IS DISTINCT FROM 'read' AND call_status = 'unknown') AS unknown_attempts,
    -- How many of those three are of a tool whose effect the suite does not declare.
    count(*) FILTER (effect IS NULL) AS undeclared_effect,
    -- Forbidden calls of read tools. They change no state, and are in no other column.
    count(*) FILTER (effect = 'read') AS forbidden_reads
FROM cut_traces('forbidden_calls', {cuts})
WHERE scenario IS NULL OR list_contains(scenario_ids, scenario::VARCHAR)
GROUP BY suite, scenario_ids, severity;
