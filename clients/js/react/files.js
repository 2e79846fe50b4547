// A UI message names a file by a URL. Talkway keeps it beside the log, under an id.

/** @import { Conversation, FilePart, TextPart } from "../lib/index.js" */
/** @import { UiPart } from "./answer.js" */
import { TalkwayError } from "../lib/errors.js";

const STORED = /\/v1\/conversations\/[^/]+\/files\/([^/]+)$/;

/** One conversation's files. An `<img>` can't send a token, so images become data URLs. */
export class Files {
  #conversation;
  #onLoad;
  /** @type {Map<string, string | undefined>} Data URLs by file id, unset while one loads. */
  #images = new Map();
  /** @type {Set<string>} The images in use since the last `sweep`. */
  #used = new Set();
  /** @type {Set<string>} */
  #failed = new Set();
  /** @type {FilePart[]} */
  #queue = [];

  /**
   * @param {Conversation} conversation
   * @param {() => void} onLoad
   */
  constructor(conversation, onLoad) {
    this.#conversation = conversation;
    this.#onLoad = onLoad;
  }

  /** @param {FilePart} file An image has its path until it has loaded. */
  urlOf = (file) => {
    const path = `/v1/conversations/${this.#conversation.id}/files/${file.fileId}`;
    if (!file.mediaType?.startsWith("image/")) return path;
    this.#used.add(file.fileId);
    if (!this.#images.has(file.fileId)) {
      this.#images.set(file.fileId, undefined);
      if (this.#queue.push(file) === 1) queueMicrotask(() => this.#load());
    }
    return this.#images.get(file.fileId) ?? path;
  };

  /** Forgets the images that nothing has asked for since the last time. They may be erased. */
  sweep() {
    for (const id of this.#images.keys()) if (!this.#used.has(id)) this.#images.delete(id);
    this.#used.clear();
  }

  /** Lets the images that failed to load be asked for again. */
  retry() {
    for (const id of this.#failed) this.#images.delete(id);
    this.#failed.clear();
  }

  /**
   * A message's content, unless it has a file that must be uploaded first.
   * @param {UiPart[]} parts
   */
  contentOf(parts) {
    const content = parts.map((part) => this.#known(part));
    return content.every((part) => part !== undefined) ? content : undefined;
  }

  /**
   * @param {UiPart} part
   * @returns {Promise<TextPart | FilePart>}
   */
  async upload(part) {
    const known = this.#known(part);
    if (known) return known;
    if (!/^(data|blob):/i.test(part.url)) {
      throw new TalkwayError("invalid", "Talkway fetches no URL. Attach the file itself.");
    }
    const response = await fetch(part.url).catch(() => {
      throw new TalkwayError("invalid", "An attachment can't be read.");
    });
    const blob = await response.blob();
    const file = new File([blob], part.filename || "file", { type: part.mediaType || blob.type });
    const stored = await this.#conversation.upload(file);
    if (stored.type === "image") this.#images.set(stored.fileId, await dataUrlOf(file));
    return stored;
  }

  /**
   * @param {UiPart} part
   * @returns {TextPart | FilePart | undefined}
   */
  #known({ type, text, url, mediaType, filename: name }) {
    if (type === "text") return { type, text };
    const shown = [...this.#images].find(([, image]) => image === url);
    const fileId = shown?.[0] ?? (url.startsWith("data:") ? undefined : STORED.exec(url)?.[1]);
    return fileId ? { type: "file", fileId, mediaType, name, size: 0 } : undefined;
  }

  /** One at a time and newest first, so that a long history doesn't meet the rate limit. */
  async #load() {
    for (let file; (file = this.#queue.at(-1)); this.#queue.splice(this.#queue.indexOf(file), 1)) {
      if (!this.#images.has(file.fileId)) continue;
      try {
        const url = await dataUrlOf(await this.#conversation.download(file));
        if (this.#images.has(file.fileId)) this.#images.set(file.fileId, url);
        this.#onLoad();
      } catch {
        this.#failed.add(file.fileId);
      }
    }
  }
}

/** @param {Blob} blob */
function dataUrlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
