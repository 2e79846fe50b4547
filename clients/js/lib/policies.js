// Generated from docs/protocol.schema.json by `python -m tests.web.wire_types`.

/**
 * What a redaction leaves of a model's fields.
 * @typedef {object} Policy
 * @property {string[]} kept Never erased. A field that no list names goes with its record.
 * @property {{[field: string]: string}} [nested] Kept, but under the policy of this name.
 * @property {{[field: string]: unknown}} [blanks] What these hold once their record is erased.
 * @property {{[field: string]: unknown}} [derived] What these hold once any earlier record is
 *   erased. Null is nothing.
 */

/**
 * By a record's kind, or a type's name. `Record` has what all kinds share.
 * @type {{[name: string]: Policy}}
 */
// prettier-ignore
export const POLICIES = {
  "conversation-created": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "owner", "agent"],
  },
  "conversation-updated": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "changed", "owner"],
  },
  "conversation-titled": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "usage"],
    derived: {"title": null},
  },
  "system-instructions": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind"],
    blanks: {"text": ""},
  },
  "settings": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "settings"],
  },
  "handover": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "to", "assignee", "agent", "call"],
  },
  "redaction": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "record", "recordSeq", "sparesSeq"],
  },
  "user-message": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "answer", "supersedes", "supersedesSeq", "during", "steers", "trace"],
    blanks: {"content": []},
  },
  "message-withdrawn": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "message", "replacement"],
  },
  "notice": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "answer", "during", "trace"],
    blanks: {"content": []},
  },
  "operator-message": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "during", "seenSeq"],
    blanks: {"content": []},
  },
  "note": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind"],
    blanks: {"content": []},
  },
  "feedback": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "record", "visible"],
  },
  "run-started": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "agent", "supersedes", "trace"],
    nested: {"principal": "Principal"},
  },
  "run-steered": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run"],
  },
  "run-claimed": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run", "attempt"],
  },
  "run-released": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run", "reason"],
    derived: {"checkpoint": {}},
  },
  "assistant-message": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run", "status", "usage"],
    blanks: {"content": []},
    derived: {"providerState": {}},
  },
  "model-call": {
    kept: ["model", "shown", "summarized", "compaction", "omitted", "trimmed", "recalled", "recalledInPart", "blocks", "readFromSeq", "estimate", "thresholdTokens", "windowTokens", "shrunkToTokens", "mediaBytes", "withheld", "id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run"],
    derived: {"carried": null},
  },
  "run-ended": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run", "outcome"],
    nested: {"error": "Failure"},
  },
  "tool-call": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run", "name", "externalId", "visible"],
  },
  "tool-started": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "call"],
  },
  "tool-result": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "call", "status", "visible"],
  },
  "wait": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "run", "reason", "call", "roles", "groups", "userGroups", "quorum", "allowSelf", "blocking", "editable", "expiresAt", "externalId", "visible"],
  },
  "correction": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "wait", "call", "visible"],
  },
  "vote": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "wait", "visible"],
  },
  "resume": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind", "wait", "decision", "visible", "trace"],
  },
  "compaction-started": {
    kept: ["status", "mode", "method", "through", "throughSeq", "readFromSeq", "uncovered", "seenSeq", "partial", "pieceTokens", "pieceLimit", "tokensBefore", "tokensAfter", "durationMs", "usage", "id", "seq", "author", "causes", "at", "redacted", "skippable", "compaction", "kind", "trace"],
    nested: {"error": "Failure"},
    derived: {"summary": null, "carried": null, "providerState": {}},
  },
  "compaction-completed": {
    kept: ["status", "mode", "method", "through", "throughSeq", "readFromSeq", "uncovered", "seenSeq", "partial", "pieceTokens", "pieceLimit", "tokensBefore", "tokensAfter", "durationMs", "usage", "id", "seq", "author", "causes", "at", "redacted", "skippable", "compaction", "kind"],
    nested: {"error": "Failure"},
    derived: {"summary": null, "carried": null, "providerState": {}},
  },
  "compaction-failed": {
    kept: ["status", "mode", "method", "through", "throughSeq", "readFromSeq", "uncovered", "seenSeq", "partial", "pieceTokens", "pieceLimit", "tokensBefore", "tokensAfter", "durationMs", "usage", "id", "seq", "author", "causes", "at", "redacted", "skippable", "compaction", "kind"],
    nested: {"error": "Failure"},
    derived: {"summary": null, "carried": null, "providerState": {}},
  },
  "Record": {
    kept: ["id", "seq", "author", "causes", "at", "redacted", "skippable", "kind"],
  },
  "Compaction": {
    kept: ["status", "mode", "method", "through", "throughSeq", "readFromSeq", "uncovered", "seenSeq", "partial", "pieceTokens", "pieceLimit", "tokensBefore", "tokensAfter", "durationMs", "usage", "id", "record"],
    nested: {"error": "Failure"},
    derived: {"summary": null, "carried": null, "providerState": {}},
  },
  "Run": {
    kept: ["id", "status"],
    nested: {"principal": "Principal"},
  },
  "Steering": {
    kept: ["message", "seq", "untilSeq"],
    blanks: {"text": ""},
  },
  "Principal": {
    kept: ["id", "role", "name"],
  },
  "Failure": {
    kept: ["code", "resetsAt"],
    blanks: {"message": ""},
    derived: {"detail": null},
  },
};
