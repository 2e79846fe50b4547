// An edit or a regeneration forks the transcript. This picks one way through the forks.

/** @import { Entry, LogRecord, Transcript } from "../lib/index.js" */
import { h, row } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";
import { t } from "./words.js";

/** @typedef {{fork: string, index: number, count: number}} Version A fork goes by its newest record. */

/**
 * @param {Transcript} transcript
 * @param {Map<string, number>} chosen By fork. Any other shows its newest version.
 * @param {Entry[]} [entries]
 * @returns {{entries: Entry[], versions: Map<string, Version>, isLatest: boolean}} `versions` is by
 *   the record with which each begins.
 */
export function branchOf(transcript, chosen, entries = transcript.entries) {
  /** @type {Map<string, Version>} */
  const versions = new Map();
  for (const [position, { record }] of entries.entries()) {
    const earlier = earlierVersions(transcript, record);
    if (!earlier.length) continue;
    const index = chosen.get(record.id) ?? earlier.length;
    const [first, ...rest] = earlier[index] ?? [entries[position]];
    versions.set(first.record.id, { fork: record.id, index, count: earlier.length + 1 });
    if (!earlier[index]) continue;
    const later = branchOf(transcript, chosen, rest);
    return {
      entries: [...entries.slice(0, position), first, ...later.entries],
      versions: new Map([...versions, ...later.versions]),
      isLatest: false,
    };
  }
  return { entries, versions, isLatest: true };
}

/**
 * The versions to choose so that a record shows, and the entries from the outermost down to its own.
 * @param {Transcript} transcript
 * @param {string} id
 * @param {Entry[]} [entries]
 * @returns {{chosen: Map<string, number>, path: Entry[]} | undefined}
 */
export function wayTo(transcript, id, entries = transcript.entries) {
  const path = pathTo(id, entries);
  if (path) return { chosen: new Map(), path };
  for (const { record } of entries) {
    for (const [index, [first, ...rest]] of earlierVersions(transcript, record).entries()) {
      const path = pathTo(id, [first]);
      const way = path ? { chosen: new Map(), path } : wayTo(transcript, id, rest);
      if (way) return { ...way, chosen: way.chosen.set(record.id, index) };
    }
  }
}

/**
 * @param {string} id
 * @param {Entry[]} entries
 * @returns {Entry[] | undefined}
 */
function pathTo(id, entries) {
  for (const entry of entries) {
    const rest = entry.record.id === id ? [] : pathTo(id, entry.children);
    if (rest) return [entry, ...rest];
  }
}

/**
 * Oldest first, as far back as the transcript is loaded.
 * @param {Transcript} transcript
 * @param {LogRecord} record
 * @returns {Entry[][]}
 */
function earlierVersions(transcript, record) {
  const versions = [];
  for (let replaced; (replaced = transcript.replacedBy(record.id)); record = replaced[0].record) {
    versions.push(replaced);
  }
  return versions.reverse();
}

/**
 * A button at the end is not `disabled`, so that it can keep the focus.
 * @param {Version} version
 * @param {boolean} mine Whether it stands under one's own message.
 * @param {(index: number) => void} turnTo
 */
export function pagerRow({ fork, index, count }, mine, turnTo) {
  /** @type {(step: number, label: string, isEnd: boolean) => ReturnType<typeof row>} */
  const arrow = (step, label, isEnd) => {
    const attributes = { type: "button", class: "icon-button", "aria-label": label, title: label };
    const onclick = isEnd ? undefined : () => turnTo(index + step);
    const create = () =>
      h(
        "button",
        { ...attributes, "aria-disabled": isEnd && "true", onclick },
        icon(step < 0 ? "back" : "forward"),
      );
    return row(label, [index, count], create);
  };
  const place = t("version", { number: number(index + 1), count: number(count) });
  return row(`versions ${fork}`, [], () => h("div", { class: "versions", "data-mine": mine }), [
    arrow(-1, t("previousVersion"), index === 0),
    row("place", [place], () => h("span", {}, place)),
    arrow(1, t("nextVersion"), index === count - 1),
  ]);
}
