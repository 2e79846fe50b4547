/** @import { Problem, Resume } from "./wire.js" */

/** A refusal by the gateway, or by this client on its behalf. */
export class TalkwayError extends Error {
  /**
   * @param {string} code
   * @param {string} message
   * @param {{retryable?: boolean, resume?: Resume, problems?: Problem[],
   *   resetsAt?: string, hook?: string}} [details]
   */
  constructor(code, message, { retryable = false, resume, problems, resetsAt, hook } = {}) {
    super(message);
    this.name = "TalkwayError";
    this.code = code;
    /** Whether the same command may succeed later. */
    this.retryable = retryable;
    /** After `wait_closed`, the record that ended the wait. */
    this.resume = resume;
    /** After `invalid`, where an answer or a correction doesn't fit its schema. */
    this.problems = problems;
    /** After `budget_exceeded`, when there is a new budget. */
    this.resetsAt = resetsAt;
    /** After `refused`, the hook that failed to check the text. Another try may pass. */
    this.hook = hook;
  }
}
