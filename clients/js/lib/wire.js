// Generated from docs/protocol.schema.json by `python -m tests.web.wire_types`.
// The types of the wire. This module has no code.

/** @typedef {{[key: string]: any}} JsonObject */

/** @typedef {Omit<Compaction, "id" | "record">} CompactionFields */

/** @typedef {CompactionStarted | CompactionCompleted | CompactionFailed} CompactionRecord */

/** @typedef {{type: string} & JsonObject} Frame */

/** @typedef {{type: string, id?: string} & JsonObject} Command */

/** @typedef {"viewer" | "user" | "operator" | "agent" | "app"} Role */

/** @typedef {"agent" | "human"} Handler */

/** @typedef {[number, number]} SeqRange */

/** @typedef {TextPart | FilePart | ReasoningPart | SourcePart | DataPart} Part */

/** @typedef {string | (TextPart | FilePart)[]} Content */

/**
 * @typedef {ConversationCreated | ConversationUpdated | ConversationTitled | SystemInstructions |
 *   SettingsChanged | Handover | Redaction | UserMessage | MessageWithdrawn | Notice |
 *   OperatorMessage | Note | Feedback | RunStarted | RunSteered | RunClaimed | RunReleased |
 *   AssistantMessage | ModelCall | RunEnded | ToolCall | ToolStarted | ToolResult | Wait |
 *   Correction | Vote | Resume | CompactionStarted | CompactionCompleted |
 *   CompactionFailed} LogRecord
 */

/**
 * @template {string} Kind
 * @template Fields
 * @typedef {{kind: Kind, id: string, seq: number, author: Author, causes: string[], at: string,
 *   metadata?: JsonObject, redacted?: true, skippable?: true} & Fields} RecordOf
 */

/**
 * Its other fields depend on the command, which names their model in `x-ack`.
 * @typedef {{type: "ack", id: string, seq?: number, run?: string} & JsonObject} Ack
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   content: Content, causes?: string[], type: "add-note"}} AddNote
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   content: Content, causes?: string[], type: "append-message",
 *   context?: JsonObject}} AppendMessage
 */

/**
 * Its `id` is that of the draft that it replaces.
 *
 * Its causes are its run, and any results whose sources it carries.
 * @typedef {RecordOf<"assistant-message", {run: string, content: Part[], status: "complete" |
 *   "truncated" | "cancelled" | "interrupted", usage?: Usage}>} AssistantMessage
 */

/**
 * Has text or calls. One `ToolTurn` for each call follows it at once, in order.
 * @typedef {{role: "assistant", content: (TextPart | ReasoningPart)[], calls: InputCall[],
 *   providerState?: JsonObject, rebased: boolean}} AssistantTurn
 */

/** @typedef {{id: string, role: Role | "system", name?: string}} Author */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "cancel", run: string}} Cancel
 */

/**
 * What code, not a model, keeps of the records that left the input. Oldest first.
 * @typedef {{decisions: string[], identifiers: string[], earlier?: CarriedEarlier,
 *   texts?: JsonObject}} Carried
 */

/**
 * What an earlier `model-call` carried, without what the later one lists itself.
 * @typedef {{seq: number, decisions: number, identifiers: number}} CarriedEarlier
 */

/**
 * A resend of a claim that has ended since has only `claim` and `attempt`.
 * @typedef {{type: "ack", id: string, seq: number, claim: string, attempt: number,
 *   principal?: Principal, checkpoint?: any, nextChunk?: number, messages?: string[],
 *   steered?: number, calls?: UnfinishedCall[], resumes?: EndedWait[], bySentence?: true,
 *   traceparent?: string} & JsonObject} ClaimAck
 */

/** @typedef {{type: "claim-lost", conversation: string, claim: string}} ClaimLost */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "claim-run", run: string, claim?: string, agent?: string}} ClaimRun
 */

/**
 * A call without a result, as the `ack` of `claim-run` and `finish-message` lists it.
 * @typedef {{id: string, name: string, externalId?: string, status: "ready" | "waiting" | "closed",
 *   wait?: string, blocking: boolean, traceparent?: string}} ClaimedCall
 */

/**
 * @typedef {Hello | CreateConversation | UpdateConversation | SendMessage | WithdrawMessage |
 *   AppendMessage | PostNotice | AddNote | Reply | GiveFeedback | Regenerate | ResumeWait | Cancel
 *   | Configure | SetInstructions | Compact | Redact | HandOver | ClaimRun | FinishMessage |
 *   StartTool | ReportResult | OpenWait | ReleaseRun | EndRun | WriteDraft | GetModelInput |
 *   ReportProgress | History | Typing | Subscribe | Unsubscribe | Refresh} ClientFrame
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "compact"}} Compact
 */

/** @typedef {{type: "ack", id: string, seq: number, compaction: string} & JsonObject} CompactAck */

/**
 * @typedef {{status: CompactionStatus, mode: string, method: string, through?: string,
 *   throughSeq: number, readFromSeq: number, uncovered?: SeqRange[], seenSeq?: number,
 *   partial?: true, pieceTokens?: number, pieceLimit?: number, tokensBefore?: number,
 *   tokensAfter?: number, durationMs?: number, usage?: Usage, error?: Failure, summary?: Summary,
 *   carried?: Carried, id: string, record?: string}} Compaction
 */

/**
 * @typedef {RecordOf<"compaction-completed", {status: CompactionStatus, mode: string,
 *   method: string, through?: string, throughSeq: number, readFromSeq: number,
 *   uncovered?: SeqRange[], seenSeq?: number, partial?: true, pieceTokens?: number,
 *   pieceLimit?: number, tokensBefore?: number, tokensAfter?: number, durationMs?: number,
 *   usage?: Usage, error?: Failure, summary?: Summary, carried?: Carried,
 *   compaction: string}>} CompactionCompleted
 */

/**
 * @typedef {{mode?: CompactionMode, thresholdPercent?: number, thresholdTokens?: number,
 *   keepRecent?: number, method?: "summary" | "hosted-inline" |
 *   "hosted-endpoint"}} CompactionConfig
 */

/**
 * @typedef {{channel: string, type: "event", cursor: string, event: "CompactionStarted" |
 *   "CompactionCompleted" | "CompactionFailed", compaction: Compaction}} CompactionEvent
 */

/**
 * @typedef {RecordOf<"compaction-failed", {status: CompactionStatus, mode: string, method: string,
 *   through?: string, throughSeq: number, readFromSeq: number, uncovered?: SeqRange[],
 *   seenSeq?: number, partial?: true, pieceTokens?: number, pieceLimit?: number,
 *   tokensBefore?: number, tokensAfter?: number, durationMs?: number, usage?: Usage,
 *   error?: Failure, summary?: Summary, carried?: Carried, compaction: string}>} CompactionFailed
 */

/** @typedef {"COMPACTION_MODE_SYNC" | "COMPACTION_MODE_ASYNC"} CompactionMode */

/**
 * @typedef {RecordOf<"compaction-started", {status: CompactionStatus, mode: string, method: string,
 *   through?: string, throughSeq: number, readFromSeq: number, uncovered?: SeqRange[],
 *   seenSeq?: number, partial?: true, pieceTokens?: number, pieceLimit?: number,
 *   tokensBefore?: number, tokensAfter?: number, durationMs?: number, usage?: Usage,
 *   error?: Failure, summary?: Summary, carried?: Carried, compaction: string,
 *   trace?: Trace}>} CompactionStarted
 */

/**
 * @typedef {"COMPACTION_STATUS_PENDING" | "COMPACTION_STATUS_COMPLETED" |
 *   "COMPACTION_STATUS_FAILED"} CompactionStatus
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "configure", settings: ConversationSettings}} Configure
 */

/**
 * @typedef {"CONTEXT_STRATEGY_WINDOWING" | "CONTEXT_STRATEGY_COMPACTION" |
 *   "CONTEXT_STRATEGY_NONE"} ContextStrategy
 */

/**
 * @typedef {RecordOf<"conversation-created", {owner: string, agent: string,
 *   title?: string}>} ConversationCreated
 */

/**
 * @typedef {{contextStrategy?: ContextStrategy, windowingConfig?: WindowingConfig,
 *   compactionConfig?: CompactionConfig, selectiveExclusionConfig?: SelectiveExclusionConfig,
 *   whenBusy?: "queue" | "reject" | "interrupt" | "steer", memoryScopes?: string[],
 *   recallTokens?: number, recallTool?: boolean}} ConversationSettings
 */

/**
 * What a client needs beside the newest page of records.
 * @typedef {{owner?: string, agent?: string, title?: string, titleSeq?: number,
 *   titleGenerated?: boolean, run: Run | null, handler: Handler, assignee?: string, waits: Wait[],
 *   calls: ToolCall[], votes: Vote[], corrections?: Correction[], steering?: Steering[],
 *   settings: JsonObject, compactions: Compaction[], compactionInProgress: boolean,
 *   editable?: Editable}} State
 */

/**
 * A model's title, under `auto_title`.
 * @typedef {RecordOf<"conversation-titled", {title?: string, usage?: Usage}>} ConversationTitled
 */

/**
 * Has only what `update-conversation` gave, which may be `metadata`.
 * @typedef {RecordOf<"conversation-updated", {changed: ("title" | "metadata" | "owner")[],
 *   owner?: string, title?: string}>} ConversationUpdated
 */

/**
 * An approver's arguments for a call, in place of any before. The earlier votes lapse.
 * @typedef {RecordOf<"correction", {wait: string, call: string, argumentsJson?: string,
 *   visible: boolean}>} Correction
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "create-conversation", owner?: string, agent?: string, title?: string,
 *   metadata?: JsonObject}} CreateConversation
 */

/**
 * Anything that an agent wants its own page to show.
 * @typedef {{type: "data", name?: string, data?: any}} DataPart
 */

/**
 * Appends to a part of a draft of the active run, and creates what doesn't exist yet.
 * @typedef {{channel: string, type: "delta", message: string, part: number, partType: "text" |
 *   "reasoning", text: string}} Delta
 */

/**
 * @typedef {{channel: string, type: "draft", message: string, run: string,
 *   content: Part[]}} DraftFrame
 */

/**
 * What the gateway would let someone edit or regenerate just now.
 * @typedef {{author?: string, messages: SeqRange[], run?: string, principal?: string,
 *   waiting?: string[]}} Editable
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "end-run", outcome: "completed" | "cancelled" | "failed", error?: Failure,
 *   usage?: Usage}} EndRun
 */

/**
 * How one of the run's waits ended.
 * @typedef {{wait: string, externalId?: string, call?: string, decision: "approve" | "deny" |
 *   "answer" | "expired" | "cancelled", value?: any, reason?: string}} EndedWait
 */

/**
 * @typedef {{type: "error", id?: string, code: string, message: string, retryable: boolean,
 *   problems?: Problem[], resetsAt?: string} & JsonObject} ErrorFrame
 */

/** @typedef {{tokens: number, method: string, counted?: number, basis?: string}} Estimate */

/**
 * Why a run or a compaction failed.
 * @typedef {{code: string, message: string, detail?: string, resetsAt?: string}} Failure
 */

/**
 * Of one author's feedback on a record, the newest counts. Users don't see that of staff.
 * @typedef {RecordOf<"feedback", {record: string, rating?: "up" | "down", comment?: string,
 *   visible: boolean}>} Feedback
 */

/**
 * An upload. The gateway fills in all but `file_id` from what was uploaded.
 * @typedef {{type: "image" | "file" | "audio", fileId: string, mediaType: string, name: string,
 *   size: number, notice?: string}} FilePart
 */

/**
 * @typedef {{type: "ack", id: string, seq: number, message: string, calls: ClaimedCall[],
 *   steered?: number} & JsonObject} FinishAck
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "finish-message", content?: string | Part[], status?: "complete" |
 *   "truncated", usage?: Usage, model?: string, calls?: NewCall[], metadata?: JsonObject,
 *   providerState?: JsonObject, inputSeq?: number}} FinishMessage
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "model-input", model?: string, peek?: boolean}} GetModelInput
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "give-feedback", record: string, rating: "up" | "down", comment?: string}} GiveFeedback
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "hand-over", to: Handler, assignee?: string, agent?: string, reason?: string,
 *   claim?: string}} HandOver
 */

/**
 * @typedef {RecordOf<"handover", {to: Handler, assignee?: string, agent?: string, reason?: string,
 *   call?: string}>} Handover
 */

/** @typedef {{type: "heartbeat"}} Heartbeat */

/**
 * A socket's first frame.
 * @typedef {{type: "hello", protocol: number, token?: string}} Hello
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "history", before?: number, limit?: number}} History
 */

/**
 * @typedef {{type: "ack", id: string, seq?: number, records: LogRecord[], more: boolean} &
 *   JsonObject} HistoryAck
 */

/**
 * How much waits for staff, in all the conversations that the token may access.
 * @typedef {{channel: string, type: "inbox-count", waiting: number, mine: number}} InboxCount
 */

/**
 * Replaces what you hold of a conversation. Without `overview`, it was deleted.
 * @typedef {{channel: string, type: "inbox", conversation: string, overview?: Overview}} InboxItem
 */

/**
 * A piece of a model's input that no record holds.
 * @typedef {{kind: string, textSeq?: number, shortened?: true}} InputBlock
 */

/** @typedef {{id: string, name: string, argumentsJson: string, externalId?: string}} InputCall */

/**
 * A piece of a model's input.
 * @typedef {{kind: string, seq: number, index: number}} InputItem
 */

/** @typedef {{id: string, role: Role | "system", name?: string, typing?: boolean}} Member */

/**
 * Sets aside one message that was waiting behind a run.
 * @typedef {RecordOf<"message-withdrawn", {message: string,
 *   replacement?: string}>} MessageWithdrawn
 */

/**
 * @typedef {RecordOf<"model-call", {model?: string, shown: SeqRange[], summarized: SeqRange[],
 *   compaction?: string, omitted: Omission[], trimmed: Omission[], recalled?: SeqRange[],
 *   recalledInPart?: SeqRange[], carried?: Carried, blocks?: InputBlock[], readFromSeq?: number,
 *   estimate?: Estimate, thresholdTokens?: number, windowTokens?: number, shrunkToTokens?: number,
 *   mediaBytes?: number, withheld?: InputItem[], run: string}>} ModelCall
 */

/**
 * @typedef {{instructions: string, messages: (UserTurn | AssistantTurn | ToolTurn | OpaqueTurn)[],
 *   tools: ToolSpec[]}} ModelInput
 */

/**
 * @typedef {{type: "ack", id: string, seq?: number, input: ModelInput, inputSeq?: number,
 *   messages?: string[], steered?: number} & JsonObject} ModelInputAck
 */

/** @typedef {{name: string, argumentsJson: string, externalId?: string}} NewCall */

/** @typedef {RecordOf<"note", {content: Part[]}>} Note */

/**
 * From an app or an agent, and neither the user's words nor the assistant's.
 * @typedef {RecordOf<"notice", {content: (TextPart | FilePart)[], answer: boolean, during?: string,
 *   claims?: JsonObject, trace?: Trace}>} Notice
 */

/** @typedef {{type: "ack", id: string, seq: number, run?: string} & JsonObject} NoticeAck */

/**
 * @typedef {{type: "offer", conversation: string, run: string, agent: string, principal?: string,
 *   tenant?: string}} Offer
 */

/** @typedef {{reason: string, ranges: SeqRange[]}} Omission */

/**
 * The outcome of a hosted compaction, which only its provider can read.
 * @typedef {{role: "opaque", providerState: JsonObject}} OpaqueTurn
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "open-wait", reason: "input" | "approval", prompt: string,
 *   schema?: JsonObject, roles: ("user" | "operator" | "app")[], externalId?: string,
 *   expiresInS?: number}} OpenWait
 */

/**
 * @typedef {RecordOf<"operator-message", {content: Part[], during?: string,
 *   seenSeq?: number}>} OperatorMessage
 */

/**
 * One conversation in the inbox, or in `GET /v1/conversations`.
 * @typedef {{id: string, seq: number, owner: string, ownerName?: string, agent: string,
 *   title?: string, activeAt: string, preview: string, customerPreview?: string,
 *   redactionSeq?: number, run?: Run, failed?: boolean, handler: Handler, assignee?: string,
 *   assigneeName?: string, taken?: boolean, escalated: boolean, reason?: string,
 *   unansweredSince?: string, waits: Wait[], calls: ToolCall[], votes: Vote[],
 *   corrections?: Correction[], steering?: Steering[], decided: Resume[]}} Overview
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   content: Content, causes?: string[], type: "post-notice", answer?: boolean}} PostNotice
 */

/**
 * Everyone who is subscribed to this channel, once each.
 * @typedef {{channel: string, type: "presence", members: Member[]}} PresenceFrame
 */

/**
 * The person on whose authority a run acts.
 * @typedef {{id: string, role: Role | "system", name?: string, claims?: JsonObject}} Principal
 */

/**
 * One way in which an answer doesn't fit its question's schema.
 * @typedef {{path: (string | number)[], keyword: string, limit?: number}} Problem
 */

/**
 * How far a running call is. It holds until the next, the call's result or the claim's end.
 * @typedef {{channel: string, type: "progress", call: string, text: string}} Progress
 */

/** @typedef {{type: "reasoning", text: string}} ReasoningPart */

/**
 * @typedef {{channel: string, type: "record", cursor: string, record: LogRecord,
 *   editable?: Editable}} RecordFrame
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "redact", record: string}} Redact
 */

/**
 * @typedef {RecordOf<"redaction", {record: string, recordSeq: number,
 *   sparesSeq?: number}>} Redaction
 */

/** @typedef {{id: string, type: "refresh", token: string}} Refresh */

/**
 * @typedef {{type: "ack", id: string, seq?: number, expiresAt: string, groups?: string[]} &
 *   JsonObject} RefreshAck
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "regenerate", run: string}} Regenerate
 */

/** @typedef {{type: "ack", id: string, seq: number, run: string} & JsonObject} RegenerateAck */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "release-run", checkpoint?: any}} ReleaseRun
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   content: Content, causes?: string[], type: "reply", seenSeq?: number}} Reply
 */

/**
 * It is passed on and not stored. Of several in quick succession, the newest counts.
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "report-progress", call: string, text: string}} ReportProgress
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "report-result", call: string, status: "ok" | "error" | "unknown",
 *   resultJson: string, sources?: Source[]}} ReportResult
 */

/**
 * Drop what you hold of this channel.
 * @typedef {{channel: string, type: "reset", reason: "new" | "unknown-cursor" | "rights-changed" |
 *   "store-changed", more: boolean}} Reset
 */

/**
 * @typedef {RecordOf<"resume", {wait: string, decision: "approve" | "deny" | "answer" | "expired" |
 *   "cancelled", value?: any, reason?: string, visible?: boolean, trace?: Trace}>} Resume
 */

/** @typedef {{type: "ack", id: string, seq: number, closed: boolean} & JsonObject} ResumeAck */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "resume", wait: string, decision: "approve" | "deny" | "answer", value?: any,
 *   reason?: string, argumentsJson?: string}} ResumeWait
 */

/**
 * Its `id` is the claim.
 * @typedef {RecordOf<"run-claimed", {run: string, attempt: number}>} RunClaimed
 */

/**
 * @typedef {RecordOf<"run-ended", {run: string, outcome: "completed" | "cancelled" | "failed",
 *   error?: Failure}>} RunEnded
 */

/**
 * @typedef {RecordOf<"run-released", {run: string, reason: "released" | "lapsed",
 *   checkpoint?: any}>} RunReleased
 */

/**
 * Its `id` is the run's. Its causes are what it answers: messages, notices, late decisions.
 * @typedef {RecordOf<"run-started", {agent: string, principal: Principal, supersedes?: string,
 *   trace?: Trace}>} RunStarted
 */

/**
 * @typedef {{id: string, status: "claimable" | "running" | "waiting", principal: Principal}} Run
 */

/**
 * Its causes are the messages that join the run here. The next generation has them.
 * @typedef {RecordOf<"run-steered", {run: string}>} RunSteered
 */

/**
 * @typedef {{excludeImages?: boolean, excludeFiles?: boolean, excludeToolResults?: boolean,
 *   excludeReasoning?: boolean, exceptCurrentRun?: boolean}} SelectiveExclusionConfig
 */

/**
 * @typedef {{type: "ack", id: string, seq: number, run?: string, steers?: string} &
 *   JsonObject} SendAck
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   content: Content, causes?: string[], type: "send-message", context?: JsonObject,
 *   supersedes?: string, whenBusy?: "queue" | "reject" | "interrupt" | "steer",
 *   ifWaiting?: boolean}} SendMessage
 */

/**
 * @typedef {Welcome | Heartbeat | Ack | ErrorFrame | Reset | RecordFrame | DraftFrame | Delta |
 *   Progress | Synced | CompactionEvent | PresenceFrame | InboxItem | InboxCount | Unsubscribed |
 *   Offer | ClaimLost} ServerFrame
 */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "set-instructions", text: string}} SetInstructions
 */

/** @typedef {RecordOf<"settings", {settings: JsonObject}>} SettingsChanged */

/** @typedef {{url: string, title?: string}} Source */

/** @typedef {{type: "source", url: string, title?: string}} SourcePart */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   claim: string, type: "start-tool", call: string}} StartTool
 */

/**
 * A message that steers a run, for whoever decides a wait that was opened without it.
 * @typedef {{message: string, seq: number, text: string, untilSeq?: number}} Steering
 */

/** @typedef {{id: string, type: "subscribe", channel: string, after?: string}} Subscribe */

/**
 * @typedef {{goal: string, state: string[], decisions: string[], actions: string[],
 *   evidence: string[], blockers: string[], nextStep: string}} Summary
 */

/**
 * The replay is over. Only a conversation's own two channels have `cursor` and `state`.
 * @typedef {{channel: string, type: "synced", cursor?: string, state?: State}} Synced
 */

/** @typedef {RecordOf<"system-instructions", {text: string}>} SystemInstructions */

/** @typedef {{type: "text", text: string}} TextPart */

/**
 * Its cause is the assistant message that made it.
 * @typedef {RecordOf<"tool-call", {run: string, name: string, argumentsJson?: string,
 *   externalId?: string, visible?: boolean}>} ToolCall
 */

/**
 * @typedef {RecordOf<"tool-result", {call: string, status: "ok" | "error" | "denied" | "cancelled"
 *   | "unknown", resultJson?: string, sources?: SourcePart[], visible?: boolean}>} ToolResult
 */

/** @typedef {{name: string, description: string, parameters: JsonObject}} ToolSpec */

/** @typedef {RecordOf<"tool-started", {call: string}>} ToolStarted */

/**
 * @typedef {{role: "tool", call: string, name: string, status: "ok" | "error" | "denied" |
 *   "cancelled" | "unknown" | "pending", text: string}} ToolTurn
 */

/**
 * Where one span stands in an OpenTelemetry trace.
 * @typedef {{id: string, span: string, parent?: string, sampled: boolean}} Trace
 */

/**
 * Shows on the presence channel, to which the sender must be subscribed.
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "typing", typing?: boolean}} Typing
 */

/**
 * @typedef {{id: string, name: string, externalId?: string, status: "ready" | "waiting" | "closed",
 *   wait?: string, blocking: boolean, traceparent?: string, argumentsJson: string}} UnfinishedCall
 */

/** @typedef {{id: string, type: "unsubscribe", channel: string}} Unsubscribe */

/** @typedef {{channel: string, type: "unsubscribed", reason: string}} Unsubscribed */

/**
 * Changes what it gives, which is one field at least.
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "update-conversation", title?: string, metadata?: JsonObject,
 *   owner?: string}} UpdateConversation
 */

/** @typedef {{promptTokens: number, completionTokens: number, cachedTokens?: number}} Usage */

/**
 * @typedef {RecordOf<"user-message", {content: Part[], answer: boolean, context?: JsonObject,
 *   supersedes?: string, supersedesSeq?: number, during?: string, steers?: true,
 *   claims?: JsonObject, outline?: string, trace?: Trace}>} UserMessage
 */

/**
 * A person's message, or labelled data such as a summary. Never empty.
 * @typedef {{role: "user", content: (TextPart | FilePart)[]}} UserTurn
 */

/**
 * An approval that doesn't reach the quorum yet.
 * @typedef {RecordOf<"vote", {wait: string, reason?: string, visible?: boolean}>} Vote
 */

/**
 * @typedef {RecordOf<"wait", {run: string, reason: "approval" | "input" | "client-tool",
 *   call?: string, prompt?: string, schema?: JsonObject, roles: Role[], groups?: string[],
 *   userGroups?: string[], quorum: number, allowSelf: boolean, blocking: boolean,
 *   editable?: string[], parameters?: JsonObject, expiresAt?: string, externalId?: string,
 *   visible?: boolean}>} Wait
 */

/** @typedef {{type: "ack", id: string, seq: number, wait: string} & JsonObject} WaitAck */

/**
 * @typedef {{type?: "welcome", actor: Author, heartbeatS: number, limits: JsonObject,
 *   expiresAt?: string, tenant?: string, groups?: string[], conversations?: string[],
 *   mayCreate?: boolean, mayDelete?: boolean, mayRedact?: boolean, traces?: true}} Welcome
 */

/** @typedef {{maxMessages?: number}} WindowingConfig */

/**
 * @typedef {{id: string, conversation: string, tenant?: string, traceparent?: string,
 *   type: "withdraw-message", message: string}} WithdrawMessage
 */

/** @typedef {{type: "ack", id: string, seq: number} & JsonObject} WriteAck */

/**
 * Has no `id`, and no reply unless it fails.
 * @typedef {{type: "write-draft", conversation: string, tenant?: string, claim: string,
 *   chunk: number, partType?: "text" | "reasoning", text: string}} WriteDraft
 */

/**
 * By the `type` of the command that each answers.
 * @typedef {{"add-note": WriteAck, "append-message": WriteAck, "cancel": WriteAck,
 *   "claim-run": ClaimAck, "compact": CompactAck, "configure": WriteAck,
 *   "create-conversation": WriteAck, "end-run": WriteAck, "finish-message": FinishAck,
 *   "model-input": ModelInputAck, "give-feedback": WriteAck, "hand-over": WriteAck,
 *   "history": HistoryAck, "open-wait": WaitAck, "post-notice": NoticeAck, "redact": WriteAck,
 *   "refresh": RefreshAck, "regenerate": RegenerateAck, "release-run": WriteAck, "reply": WriteAck,
 *   "report-progress": Ack, "report-result": WriteAck, "resume": ResumeAck,
 *   "send-message": SendAck, "set-instructions": WriteAck, "start-tool": WriteAck,
 *   "subscribe": Ack, "typing": Ack, "unsubscribe": Ack, "update-conversation": WriteAck,
 *   "withdraw-message": WriteAck}} Acks
 */

/**
 * @template {string} Type
 * @typedef {Type extends keyof Acks ? Acks[Type] : Ack} AckOf
 */

export {};
