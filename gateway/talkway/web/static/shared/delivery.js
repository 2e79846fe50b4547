// A message that was sent while the agent was working: how far it has come, and what can be done.

/** @import { Author, Content, Conversation, Steering, UserMessage } from "../lib/index.js" */
/** @import { LogOptions } from "./log.js" */
import { allowsWithdraw } from "../lib/index.js";
import { h, row } from "./dom.js";
import { plainText } from "./lines.js";
import { button, pill } from "./widgets.js";
import { t } from "./words.js";

const PILLS = /** @type {const} */ ({
  queued: ["neutral", "queued"],
  steering: ["accent", "notReadYet"],
  taken: ["good", "read"],
});
/** As much as the state holds of a steering message. */
const WHOLE_TEXT = /^.{0,499}$/su;

/**
 * Whether the gateway would let this person's message join the active run.
 * @param {Pick<LogOptions, "client" | "conversation">} options
 */
export function maySteer({ client: { actor }, conversation: { state } }) {
  const principal = state.handler === "agent" ? state.run?.principal : undefined;
  return Boolean(actor) && principal?.id === actor?.id && principal?.role === actor?.role;
}

/**
 * @param {LogOptions} options
 * @param {UserMessage} message
 */
export function deliveryRow(options, message) {
  const { client, conversation } = options;
  const { id, steers, during, redacted } = message;
  const delivery = conversation.deliveryOf(id);
  // That a run has started for a message needs no saying.
  const hasJoined = steers && conversation.transcript.runOf(id) === during;
  if (!delivery || (delivery === "taken" && !hasJoined)) return;
  const actor = /** @type {Author} */ (client.actor);
  const isOwn = allowsWithdraw(conversation.state.editable, actor, message);
  const mayHurry = isOwn && delivery === "queued" && !redacted && maySteer(options);
  const [tone, word] = PILLS[delivery];
  const link = (/** @type {string} */ label, /** @type {() => unknown} */ action) =>
    row(label, [], () => button({ class: "link" }, action, label));
  return row("delivery", [], () => h("footer", { class: "delivery" }), [
    row("status", [delivery], () => pill(tone, t(word))),
    mayHurry && link(t("sendNow"), () => hurry(options, id)),
    isOwn && link(t("withdraw"), () => withdraw(options, id)),
  ]);
}

/**
 * @param {LogOptions} options
 * @param {string} id
 */
function hurry({ conversation }, id) {
  const { composer } = conversation;
  // The words in the box are the ones that its author means.
  if (composer.draft.editing?.id === id) return void composer.send({ whenBusy: "steer" });
  const { content, context } = /** @type {UserMessage} */ (conversation.transcript.get(id)?.record);
  return conversation
    .edit(id, /** @type {Content} */ (content), { context, whenBusy: "steer" })
    .catch((error) => {
      // A run has it now, or another tab was first.
      if (error.code !== "too_late" && error.code !== "superseded") throw error;
    });
}

/**
 * @param {LogOptions} options
 * @param {string} id
 */
async function withdraw({ conversation }, id) {
  await conversation.withdraw(id).catch((error) => {
    const { replacement } = conversation.transcript.withdrawalOf(id) ?? {};
    // Another tab was first. If that one edited it, the edit still waits.
    if (error.code !== "superseded" || replacement) throw error;
  });
  if (conversation.composer.draft.editing?.id === id) conversation.composer.cancelEdit();
}

/**
 * Whether it changed a message, waiting or not.
 * @param {Conversation} conversation
 * @param {UserMessage} message
 * @returns {boolean}
 */
export function isEdit(conversation, { id, causes, supersedes }) {
  const { transcript } = conversation;
  const old = causes.find((it) => transcript.withdrawalOf(it)?.replacement === id);
  if (!old) return Boolean(supersedes);
  if (!isResent(conversation, old)) return true;
  return isEdit(conversation, /** @type {UserMessage} */ (transcript.get(old)?.record));
}

/**
 * Whether a waiting message was replaced by the same words, as "Send now" does.
 * @param {Conversation} conversation
 * @param {string} message
 */
export function isResent({ transcript }, message) {
  const [before, after] = [message, transcript.withdrawalOf(message)?.replacement ?? ""]
    .map((id) => transcript.get(id)?.record)
    .map((record) => record?.kind === "user-message" && JSON.stringify(record.content));
  return Boolean(before) && before === after;
}

/**
 * What whoever decides a wait must know, since the agent asked without having read it.
 * @param {Steering[]} steering
 */
export function steeringRow(steering) {
  const label = t("unreadWhenAsked");
  const quote = (/** @type {Steering} */ { text }) =>
    text
      ? h("blockquote", {}, plainText(WHOLE_TEXT.test(text) ? text : `${text}…`))
      : h("blockquote", { class: "erased" }, t("noText"));
  const attributes = { class: "steering", role: "group", "aria-label": label };
  const create = () => h("div", attributes, h("p", {}, label), steering.map(quote));
  const texts = steering.map(({ text }) => text);
  return steering.length > 0 && row("steering", texts, create);
}
