/** @import { Conversation, FilePart, Part } from "../lib/index.js" */
/** @import { Markdown } from "./markdown.js" */
import { h } from "./dom.js";
import { size } from "./format.js";
import { icon } from "./icons.js";
import { jsonBlock } from "./json.js";
import { button } from "./widgets.js";

/** Not SVG: opened from its blob address, it would run as this page. */
const PICTURES = new Set(["image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"]);

/**
 * @param {Part} part
 * @param {Conversation} conversation
 * @param {Markdown} [markdown] Only an answer's text is Markdown.
 */
export function partElement(part, conversation, markdown) {
  switch (part.type) {
    case "text":
      return part.text && (markdown?.element(part) ?? h("div", { class: "text" }, part.text));
    case "reasoning":
      return folded("Reasoning", h("div", { class: "text" }, part.text));
    case "data":
      return folded(part.name ?? "Data", jsonBlock("Data", JSON.stringify(part.data ?? null)));
    case "source": {
      const href = /^https?:\/\//i.test(part.url) && part.url;
      const attributes = { class: "chip", href, target: "_blank", rel: "noopener noreferrer" };
      return h("a", attributes, part.title ?? part.url);
    }
    case "image":
    case "file":
    case "audio":
      return attachment(part, conversation);
  }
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
  const label = [icon("file"), h("span", {}, part.name), h("small", {}, size(part.size))];
  const chip = button({ class: "chip", title: "Download" }, save, ...label);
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
  return h("div", { class: "attachment" }, chip);
}
