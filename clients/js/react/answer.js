// The parts of one run's message. The gateway's AI SDK adapter is the reference for these rules,
// and a test compares the two.

/** @import { AssistantMessage, FilePart, JsonObject, Part, Resume } from "../lib/wire.js" */
/** @import { ToolCall, ToolResult, Wait } from "../lib/wire.js" */
/** @import { Entry } from "../lib/transcript.js" */

/** @typedef {{type: string} & JsonObject} UiPart */
/** @typedef {Pick<Resume, "decision" | "value" | "reason">} Decision */

/**
 * What the messages depend on, beside the records.
 * @typedef {object} Reader
 * @property {(wait: Wait) => boolean} isAsked Whether the wait is, or was, for this person.
 * @property {(wait: Wait) => Decision | undefined} decisionOn Theirs, which may be on its way.
 * @property {(file: FilePart) => string} urlOf
 */

export const QUESTION_TOOL = "talkway-question";

const FAULTS = {
  denied: "The call was not approved.",
  cancelled: "The call was cancelled.",
  unknown: "The tool was cut short.",
  error: "The tool failed.",
};

/**
 * The id of the message that follows a steering message. No other id has a tilde.
 * @param {{run: string, seq: number}} steered
 */
export function answerId({ run, seq }) {
  return `${run}~${seq}`;
}

/** @param {string} answer A message's id. */
export function runOfAnswer(answer) {
  return answer.split("~")[0];
}

/**
 * @param {Entry} entry One of a run's, with all under it.
 * @param {Reader} reader
 * @returns {UiPart[]}
 */
export function partsOf({ record, children }, reader) {
  switch (record.kind) {
    case "assistant-message":
      return [...stepOf(record, reader), ...children.flatMap((call) => partsOf(call, reader))];
    case "tool-call":
      return callParts(record, children, reader);
    case "wait":
      return record.call ? [] : [questionPart(record, children, reader)];
    default:
      return [];
  }
}

/**
 * A step's text and reasoning. Neighbours of one type are joined.
 * @param {Part[]} content
 * @returns {UiPart[]}
 */
export function writtenParts(content) {
  /** @type {UiPart[]} */
  const parts = [{ type: "step-start" }];
  for (const part of content) {
    if (!("text" in part && part.text)) continue;
    const last = parts[parts.length - 1];
    if (last.type === part.type) last.text += part.text;
    else parts.push({ type: part.type, text: part.text, state: "done" });
  }
  return parts;
}

/**
 * @param {AssistantMessage} message
 * @param {Reader} reader
 */
function stepOf({ id, content, status }, reader) {
  const parts = writtenParts(content);
  for (const [index, part] of content.entries()) {
    if ("fileId" in part) {
      parts.push({ type: "file", url: reader.urlOf(part), mediaType: part.mediaType });
    } else if (part.type === "source") {
      parts.push(sourcePart(`${id}.${index}`, part));
    } else if (part.type === "data") {
      parts.push({ type: `data-${part.name || "agent"}`, data: part.data ?? null });
    }
  }
  if (status === "interrupted") parts.push({ type: "data-talkway-interrupted", data: {} });
  return parts;
}

/**
 * A page makes a link of any `source-url`, and a tool may cite any scheme.
 * @param {string} sourceId
 * @param {Extract<Part, {type: "source"}>} source
 * @returns {UiPart}
 */
function sourcePart(sourceId, source) {
  const { url, title } = source;
  if (/^https?:\/\//i.test(url)) return { ...source, type: "source-url", sourceId };
  return {
    type: "source-document",
    sourceId,
    mediaType: "application/octet-stream",
    title: title || url,
    providerMetadata: { talkway: { url } },
  };
}

/**
 * The call's own part, and one for each wait that is someone else's.
 * @param {ToolCall} call
 * @param {Entry[]} children
 * @param {Reader} reader
 */
function callParts(call, children, reader) {
  const under = children.flatMap((wait) => wait.children).map(({ record }) => record);
  const { argumentsJson } = under.findLast((record) => record.kind === "correction") ?? call;
  let part = toolPart(call.id, call.name, parsed(argumentsJson));
  const others = [];
  const result = children.map(({ record }) => record).find(({ kind }) => kind === "tool-result");
  for (const { record: wait, children: answers } of children) {
    if (wait.kind !== "wait") continue;
    // The page's output stays between the end of its wait and the result, which come one by one.
    const isAwaitingResult = wait.reason === "client-tool" && !result && reader.decisionOn(wait);
    if (reader.isAsked(wait) || isAwaitingResult) {
      part = asking(part, wait, resumeIn(answers) ?? reader.decisionOn(wait));
    } else if (wait.reason !== "client-tool") {
      others.push(othersWait(wait, resumeIn(answers)));
    }
  }
  if (result?.kind === "tool-result")
    part = ended(part, parsed(result.resultJson), faultOf(result));
  return [part, ...others];
}

/**
 * The protocol can only ask about a tool call, so a wait without one poses as a call.
 * @param {Wait} wait
 * @param {Entry[]} children
 * @param {Reader} reader
 */
function questionPart(wait, children, reader) {
  const resume = resumeIn(children);
  if (!reader.isAsked(wait)) return othersWait(wait, resume);
  const input = { prompt: wait.prompt ?? null, schema: wait.schema ?? null };
  const call = toolPart(wait.id, QUESTION_TOOL, input);
  if (!resume) return asking(call, wait, reader.decisionOn(wait));
  const fault = `The question ended without an answer: ${resume.decision}.`;
  const part = wait.reason === "approval" ? asking(call, wait, resume) : call;
  return ended(part, resume.value ?? null, isGranted(resume) ? undefined : fault);
}

/**
 * @param {string} toolCallId
 * @param {string} name
 * @param {unknown} input
 * @returns {UiPart}
 */
function toolPart(toolCallId, name, input) {
  const state = "input-available";
  return { type: `tool-${name}`, toolCallId, state, input, providerExecuted: true };
}

/**
 * A call that isn't `providerExecuted` is the page's to answer.
 * @param {UiPart} part
 * @param {Wait} wait
 * @param {Decision} [decision]
 * @returns {UiPart}
 */
function asking({ approval, ...call }, { id, reason: kind }, decision) {
  if (kind === "approval") {
    if (!decision) return { ...call, state: "approval-requested", approval: { id } };
    const reason = decision.reason === undefined ? {} : { reason: decision.reason };
    const approval = { id, approved: isGranted(decision), ...reason };
    return { ...call, state: "approval-responded", approval };
  }
  const own = { ...call, providerExecuted: false };
  if (!decision) return { ...own, state: "input-available" };
  if (isGranted(decision)) return { ...own, state: "output-available", output: decision.value };
  return { ...own, state: "output-error", errorText: decision.reason ?? FAULTS.error };
}

/**
 * @param {UiPart} part
 * @param {unknown} output
 * @param {string | undefined} errorText
 */
function ended(part, output, errorText) {
  if (part.approval?.approved === false) return { ...part, state: "output-denied" };
  if (errorText !== undefined) return { ...part, state: "output-error", errorText };
  return { ...part, state: "output-available", output };
}

/**
 * @param {Wait} wait
 * @param {Resume} [resume]
 */
function othersWait({ id }, resume) {
  return { type: "data-talkway-wait", id, data: { decision: resume?.decision ?? null } };
}

/** @param {Entry[]} children A wait's. */
function resumeIn(children) {
  return children.map(({ record }) => record).find((record) => record.kind === "resume");
}

/** @param {Decision} decision */
function isGranted({ decision }) {
  return decision === "approve" || decision === "answer";
}

/** @param {ToolResult} result */
function faultOf({ status, resultJson }) {
  if (status === "ok") return undefined;
  const words = parsed(resultJson)?.error;
  return typeof words === "string" ? words : FAULTS[status];
}

/** @param {string | undefined} json What the reader may not see is an empty object. */
export function parsed(json) {
  try {
    return JSON.parse(json || "{}");
  } catch {
    return json;
  }
}
