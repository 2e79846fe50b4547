/** @import { Conversation } from "../lib/index.js" */
/** @import { Row } from "./dom.js" */
import { h, row } from "./dom.js";
import { lineForm } from "./widgets.js";
import { t } from "./words.js";

/**
 * Renames a conversation. The field follows the title until someone types into it.
 * @param {Conversation} conversation
 * @param {() => void} [close] Called once it is saved or given up.
 * @returns {Row}
 */
export function titleRow(conversation, close) {
  const create = () => {
    const input = h("input", {
      "aria-label": t("chatTitle"),
      placeholder: t("chatTitle"),
      maxlength: 256,
    });
    const save = async () => {
      const title = input.value.trim();
      if (title !== input.defaultValue) await conversation.update({ title });
      if (input.value.trim() === title) Object.assign(input, { defaultValue: title }).form?.reset();
      close?.();
    };
    return lineForm([input], t("rename"), save, close);
  };
  /** @param {Element} form */
  const update = (form) => {
    const input = /** @type {HTMLInputElement} */ (form.querySelector("input"));
    const { title = "" } = conversation.state;
    if (input.defaultValue !== title) input.defaultValue = title;
  };
  return { ...row("title", [], create), update };
}
