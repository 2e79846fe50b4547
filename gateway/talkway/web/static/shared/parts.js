/** @import { Conversation, FilePart, Part, SourcePart } from "../lib/index.js" */
/** @import { Markdown } from "./markdown.js" */
import { h } from "./dom.js";
import { noticeOf } from "./errors.js";
import { size } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock } from "./json.js";
import { plainText } from "./lines.js";
import { button } from "./widgets.js";
import { t } from "./words.js";

/** Not SVG: opened from its blob address, it would run as this page. */
const PICTURES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"]);

/**
 * Nothing for a source, as `sourceList` shows them together.
 * @param {Part} part
 * @param {Conversation} conversation
 * @param {Markdown} [markdown] Without it, addresses stay text.
 * @param {boolean} [inAnswer] Only an answer's text is Markdown.
 */
export function partElement(part, conversation, markdown, inAnswer = false) {
  switch (part.type) {
    case "text":
      if (!part.text || !markdown) return part.text && plainText(part.text);
      return inAnswer ? markdown.answer(part) : markdown.message(part);
    case "reasoning":
      return folded(t("reasoning"), plainText(part.text));
    case "data":
      return folded(
        part.name ?? t("data"),
        jsonBlock(t("data"), JSON.stringify(part.data ?? null)),
      );
    case "image":
    case "file":
    case "audio":
      return attachment(part, conversation);
  }
}

/**
 * Whether it says something to a reader. Reasoning is folded away.
 * @param {Part} part
 */
export function isReadable(part) {
  return part.type === "text" ? Boolean(part.text.trim()) : part.type !== "reasoning";
}

/** @param {SourcePart[]} sources */
export function sourceList(sources) {
  const items = sources.map((source) => h("li", {}, sourceChip(source)));
  const label = t("sources");
  const list = h("ul", { "aria-label": label }, items);
  return h("div", { class: "sources" }, h("p", { "aria-hidden": "true" }, label), list);
}

/**
 * A tool chooses the title, so the chip also says where it leads.
 * @param {SourcePart} source
 */
function sourceChip({ url, title }) {
  const name = h("span", { dir: "auto" }, title || url);
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
    return h("span", { class: "chip", title: url }, name);
  }
  const attributes = { class: "chip", href: url, target: "_blank", rel: "noopener noreferrer" };
  const { host, username } = new URL(url);
  // In `https://shop.test@other.test`, what reads as the host is a user's name.
  return h("a", attributes, name, (title || username) && h("small", {}, host));
}

/**
 * @param {string} summary
 * @param {Element} content
 */
export function folded(summary, content) {
  return h("details", { class: "folded" }, h("summary", {}, summary), content);
}

/**
 * @param {FilePart} part
 * @param {Conversation} conversation
 */
function attachment(part, conversation) {
  /** @param {string} type */
  const address = async (type) =>
    URL.createObjectURL(new Blob([await conversation.download(part)], { type }));
  const save = async () => {
    const href = await address("application/octet-stream");
    h("a", { href, download: part.name }).click();
    URL.revokeObjectURL(href);
  };
  const label = [
    icon("file"),
    h("span", { dir: "auto" }, part.name),
    h("small", {}, size(part.size)),
  ];
  const chip = button({ class: "chip", title: t("download") }, save, ...label);
  if (PICTURES.has(part.mediaType)) {
    /** @param {string} src */
    const preview = async (src) => {
      const picture = h("img", { class: "picture", src, alt: part.name });
      await picture.decode().finally(() => URL.revokeObjectURL(src));
      chip.before(picture);
    };
    // Without a preview, the file can still be downloaded.
    address(part.mediaType)
      .then(preview)
      .catch(() => {});
  }
  const notice = noticeOf(part);
  return h("div", { class: "attachment" }, chip, notice && h("p", { class: "unread" }, notice));
}
