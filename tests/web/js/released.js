// The wire types as release 0.1.0 exported them. Later ones must take the same programs.

/**
 * @typedef {"viewer" | "user" | "operator" | "agent" | "app"} Role
 * @typedef {{id: string, role: Role | "system", name?: string}} Author
 * @typedef {Author & {typing?: boolean}} Member
 * @typedef {{promptTokens: number, completionTokens: number}} Usage
 * @typedef {{code: string, message: string, detail?: string}} Failure
 * @typedef {{[key: string]: any}} JsonObject
 * @typedef {"agent" | "human"} Handler
 */

/**
 * @typedef {{type: "text", text: string}} TextPart
 * @typedef {{type: "reasoning", text: string}} ReasoningPart
 * @typedef {{type: "image" | "file" | "audio", fileId: string, mediaType: string, name: string,
 *   size: number}} FilePart
 * @typedef {{type: "source", url: string, title?: string}} SourcePart
 * @typedef {{type: "data", name?: string, data?: any}} DataPart
 * @typedef {TextPart | FilePart | ReasoningPart | SourcePart | DataPart} Part
 * @typedef {string | (TextPart | FilePart)[]} Content What a person may write.
 */

/**
 * @typedef {[first: number, last: number]} SeqRange
 * @typedef {{reason: string, ranges: SeqRange[]}} Omission
 * @typedef {{decisions: string[], identifiers: string[]}} Carried
 * @typedef {{goal: string, state: string[], decisions: string[], actions: string[],
 *   evidence: string[], blockers: string[], nextStep: string}} Summary
 * @typedef {{status: "COMPACTION_STATUS_PENDING" | "COMPACTION_STATUS_COMPLETED" |
 *   "COMPACTION_STATUS_FAILED", mode: string, method: string, through?: string,
 *   throughSeq: number, readFromSeq: number, tokensBefore?: number, tokensAfter?: number,
 *   durationMs?: number, usage?: Usage, error?: Failure, summary?: Summary,
 *   carried?: Carried}} CompactionFields
 * @typedef {CompactionFields & {id: string}} Compaction
 */

/**
 * @template {string} Kind
 * @template Fields
 * @typedef {{kind: Kind, id: string, seq: number, author: Author, causes: string[], at: string,
 *   metadata?: JsonObject, redacted?: true} & Fields} RecordOf
 */

/**
 * @typedef {RecordOf<"user-message", {content: Part[], answer: boolean, context?: JsonObject,
 *   supersedes?: string, during?: string}>} UserMessage
 * @typedef {RecordOf<"operator-message", {content: Part[], during?: string}>} OperatorMessage
 * @typedef {RecordOf<"note", {content: Part[]}>} Note
 * @typedef {RecordOf<"assistant-message", {run: string, content: Part[], usage?: Usage,
 *   status: "complete" | "truncated" | "cancelled" | "interrupted"}>} AssistantMessage
 * @typedef {RecordOf<"run-started", {agent: string, principal: Author,
 *   supersedes?: string}>} RunStarted
 * @typedef {RecordOf<"run-ended", {run: string, outcome: "completed" | "cancelled" | "failed",
 *   error?: Failure}>} RunEnded
 * @typedef {RecordOf<"tool-call", {run: string, name: string, argumentsJson?: string,
 *   externalId?: string}>} ToolCall
 * @typedef {RecordOf<"tool-result", {call: string, resultJson?: string,
 *   status: "ok" | "error" | "denied" | "cancelled" | "unknown"}>} ToolResult
 * @typedef {RecordOf<"wait", {run: string, reason: "approval" | "input" | "client-tool",
 *   call?: string, prompt?: string, schema?: JsonObject, roles: Role[], groups?: string[],
 *   quorum: number, allowSelf: boolean, blocking: boolean, expiresAt?: string}>} Wait
 * @typedef {RecordOf<"vote", {wait: string, reason?: string}>} Vote
 * @typedef {RecordOf<"resume", {wait: string, value?: any, reason?: string,
 *   decision: "approve" | "deny" | "answer" | "expired" | "cancelled"}>} Resume
 * @typedef {RecordOf<"model-call", {run: string, model?: string, shown: SeqRange[],
 *   summarized: SeqRange[], compaction?: string, omitted: Omission[], trimmed: Omission[],
 *   carried?: Carried, estimate?: {tokens: number, method: string}, thresholdTokens?: number,
 *   windowTokens?: number}>} ModelCall
 * @typedef {RecordOf<"compaction-started" | "compaction-completed" | "compaction-failed",
 *   CompactionFields & {compaction: string}>} CompactionRecord
 */

/**
 * @typedef {UserMessage | OperatorMessage | Note | AssistantMessage | RunStarted | RunEnded
 *   | ToolCall | ToolResult | Wait | Vote | Resume | ModelCall | CompactionRecord
 *   | RecordOf<"conversation-created", {owner: string, agent: string, title?: string}>
 *   | RecordOf<"system-instructions", {text: string}>
 *   | RecordOf<"settings", {settings: JsonObject}>
 *   | RecordOf<"handover", {to: Handler, assignee?: string}>
 *   | RecordOf<"redaction", {record: string, recordSeq: number}>
 *   | RecordOf<"run-claimed", {run: string, attempt: number}>
 *   | RecordOf<"run-released", {run: string, reason: "released" | "lapsed"}>
 *   | RecordOf<"tool-started", {call: string}>} LogRecord
 */

/**
 * @typedef {{id: string, status: "claimable" | "running" | "waiting", principal: Author}} Run
 * @typedef {{owner?: string, title?: string, run: Run | null, handler: Handler, assignee?: string,
 *   waits: Wait[], calls: ToolCall[], votes: Vote[], settings: JsonObject,
 *   compactions: Compaction[], compactionInProgress: boolean}} State
 * @typedef {{id: string, seq: number, owner: string, agent: string, title?: string,
 *   activeAt: string, preview: string, run?: Run, handler: Handler, assignee?: string,
 *   ownerName?: string, assigneeName?: string, escalated: boolean,
 *   waits: Wait[], calls: ToolCall[], votes: Vote[], decided: Resume[]}} Overview
 */

/**
 * @typedef {{type: string} & JsonObject} Frame
 * @typedef {{type: string, id?: string} & JsonObject} Command
 * @typedef {{type: "ack", id: string, seq?: number, run?: string} & JsonObject} Ack
 * @typedef {{actor: Author, heartbeatS: number, limits: JsonObject, expiresAt?: string}} Welcome
 */

export {};
