export { correctedArguments, currentArguments } from "./arguments.js";
export { Talkway } from "./client.js";
export { allowsEdit, allowsRegenerate, allowsWithdraw } from "./editable.js";
export { TalkwayError } from "./errors.js";
export { newId } from "./ids.js";
export { isForStaff, mayDecide, needsOf } from "./needs.js";
export { steeringFor } from "./steering.js";
export { textOf, Transcript } from "./transcript.js";
export * from "./wire.js";

/**
 * @typedef {import("./agents.js").AgentSettings} AgentSettings
 * @typedef {import("./client.js").ClientOptions} ClientOptions
 * @typedef {import("./client.js").DailyUsage} DailyUsage
 * @typedef {import("./client.js").SearchPage} SearchPage
 * @typedef {import("./client.js").SearchResult} SearchResult
 * @typedef {import("./conversation.js").Conversation} Conversation
 * @typedef {import("./composer.js").Composer} Composer
 * @typedef {import("./drafts.js").Attachment} Attachment
 * @typedef {import("./drafts.js").MessageDraft} MessageDraft
 * @typedef {import("./outbox.js").Failed} Failed
 * @typedef {import("./outbox.js").Pending} Pending
 * @typedef {import("./inbox.js").Decision} Decision
 * @typedef {import("./inbox.js").Inbox} Inbox
 * @typedef {import("./listing.js").Listing} Listing
 * @typedef {import("./needs.js").Need} Need
 * @typedef {import("./presence.js").Presence} Presence
 * @typedef {import("./replica.js").Draft} Draft
 * @typedef {import("./steering.js").Delivery} Delivery
 * @typedef {import("./conversation.js").WhenBusy} WhenBusy
 * @typedef {import("./transcript.js").Entry} Entry
 */
