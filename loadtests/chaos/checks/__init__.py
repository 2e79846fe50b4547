"""Holds the evidence against the promises. Each check yields what it finds wrong."""

from collections.abc import Callable, Iterator

from loadtests.chaos.checks import (
    agents,
    archive,
    authority,
    delivery,
    history,
    progress,
    recall,
    reports,
    steering,
    tools,
    traces,
)
from loadtests.chaos.evidence import Evidence

CHECKS: dict[Callable[[Evidence], Iterator[str]], int] = {
    delivery.acknowledged_is_stored: 1,
    delivery.shown_is_stored: 1,
    delivery.answers_are_the_models: 1,
    reports.sources_are_the_tools: 1,
    archive.only_what_is_archived_leaves: 1,
    archive.archive_equals_the_log: 1,
    archive.stored_text_is_found: 1,
    delivery.causes_come_first: 2,
    delivery.a_socket_keeps_its_order: 2,
    delivery.clients_have_the_gateways_state: 2,
    steering.taken_messages_reach_the_model: 2,
    recall.recall_skips_what_waits: 2,
    reports.progress_follows_its_call: 2,
    delivery.nothing_is_skipped_or_repeated: 3,
    delivery.resets_come_when_due: 3,
    delivery.commands_take_effect_once: 4,
    delivery.a_reused_id_is_refused: 4,
    steering.requests_are_answered_once: 4,
    agents.tokens_count_once: 4,
    traces.spans_follow_the_log: 4,
    tools.waits_end_once: 5,
    tools.gated_tools_wait_for_approval: 5,
    tools.tools_run_as_voted: 5,
    tools.other_arguments_are_refused: 5,
    tools.tools_run_once_as_shown: 5,
    tools.replaced_requests_end: 5,
    steering.steering_stops_calls: 5,
    authority.authority_comes_from_the_token: 6,
    authority.text_keeps_its_role: 6,
    steering.only_the_principal_steers: 6,
    steering.notices_are_only_data: 6,
    reports.progress_is_not_kept: 6,
    authority.conversations_stay_apart: 6,
    agents.agents_keep_to_their_own: 6,
    authority.hooked_text_is_nowhere: 6,
    authority.former_owners_get_nothing: 6,
    archive.searches_keep_to_their_token: 6,
    recall.recall_quotes_the_dialogue: 6,
    traces.traces_keep_to_themselves: 6,
    history.history_stays: 7,
    history.regenerating_keeps_messages: 7,
    history.files_stay: 7,
    history.previews_stay: 7,
    history.erased_text_is_nowhere: 7,
    archive.archive_keeps_nothing_erased: 7,
    archive.erased_text_is_not_found: 7,
    reports.sources_go_with_their_result: 7,
    recall.recall_skips_what_is_gone: 7,
    recall.redactions_reach_lookups: 7,
    recall.recall_adds_only_what_left: 7,
    history.deleted_is_gone: 7,
    progress.loose_ends: 8,
    agents.handovers_are_bounded: 8,
    progress.failures_have_a_fault: 8,
    recall.turns_outlast_the_archive: 8,
    progress.nuisances_hurt_only_themselves: 9,
    agents.budgets_hold: 9,
}
"""Each with the number of its promise."""


def violations(evidence: Evidence) -> dict[str, list[str]]:
    """By the name of the check. Empty if every promise held."""
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}
