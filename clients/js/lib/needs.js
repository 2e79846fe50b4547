// What a conversation needs of staff: the port of talkway_protocol/needs.py.

/** @import { Overview, Wait } from "./wire.js" */

/**
 * @typedef {object} Need One card of the inbox.
 * @property {Overview} overview
 * @property {string} since
 * @property {Wait} [wait] Without it, a person is needed to take it over, or to reply.
 */

/** @param {Wait} wait */
export function isForStaff({ reason, roles }) {
  return reason !== "client-tool" && roles.some((role) => role !== "user");
}

/**
 * Whether the gateway would take a denial or an answer from this client, as in `waits.py`.
 * @param {Pick<import("./client.js").Talkway, "actor" | "groups">} client
 * @param {Wait} wait
 */
export function mayDecide({ actor, groups }, wait) {
  const wanted = wait.groups ?? wait.userGroups ?? [];
  const isMember = !wanted.length || wanted.some((group) => groups.includes(group));
  return isMember && wait.roles.some((role) => role === actor?.role);
}

/**
 * The oldest first.
 * @param {Overview} overview
 */
export function needsOf(overview) {
  const { waits, escalated, unansweredSince, activeAt } = overview;
  /** @type {Need[]} */
  const needs = waits.filter(isForStaff).map((wait) => ({ overview, since: wait.at, wait }));
  // Release 0.1 says only that it was escalated.
  if (unansweredSince || escalated) needs.push({ overview, since: unansweredSince ?? activeAt });
  return needs.sort((a, b) => Date.parse(a.since) - Date.parse(b.since));
}

/**
 * What has begun to wait with this overview, or has been passed on to another person.
 * @param {Overview | undefined} old
 * @param {Overview} overview
 */
export function newNeeds(old, overview) {
  const needs = needsOf(overview);
  // Without the old one, an escalation that has an assignee may just have got them.
  const isAssigned = overview.escalated && overview.assignee;
  if (!old) return needs.filter((it) => it.since === overview.activeAt || (!it.wait && isAssigned));
  const passedOn = overview.escalated && overview.assignee !== old.assignee;
  const known = new Set(needsOf(old).map(({ wait }) => wait?.id));
  return needs.filter(({ wait }) => !known.has(wait?.id) || (!wait && passedOn));
}
