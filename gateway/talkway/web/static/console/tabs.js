import { h } from "../shared/dom.js";

const STEPS = new Map([
  ["ArrowLeft", -1],
  ["ArrowRight", 1],
]);

/** A row of choices with one stop for the Tab key, and the arrow keys inside it. */
export class Tabs {
  value = "";

  #buttons;
  #selected;
  #onSelect;

  /**
   * @param {string} label
   * @param {{[value: string]: string}} choices The first is selected.
   * @param {() => void} onSelect
   * @param {"tab" | "radio"} role
   */
  constructor(label, choices, onSelect, role = "tab") {
    this.#onSelect = onSelect;
    this.#selected = role === "tab" ? "aria-selected" : "aria-checked";
    this.#buttons = Object.entries(choices).map(([value, text]) =>
      h("button", { type: "button", role, value, onclick: () => this.select(value) }, text),
    );
    const onkeydown = (/** @type {KeyboardEvent} */ event) => this.#step(STEPS.get(event.key));
    const group = role === "tab" ? "tablist" : "radiogroup";
    this.element = h("div", { role: group, "aria-label": label, onkeydown }, this.#buttons);
    this.mark(Object.keys(choices)[0]);
  }

  /** @param {string} value */
  select(value) {
    this.mark(value);
    this.#onSelect();
  }

  /** @param {(value: string) => boolean} isOffered The selected choice shows either way. */
  offer(isOffered) {
    for (const button of this.#buttons) {
      button.hidden = button.value !== this.value && !isOffered(button.value);
    }
  }

  /** @param {string} value Shows as selected, and nobody is told. */
  mark(value) {
    this.value = value;
    for (const button of this.#buttons) {
      button.setAttribute(this.#selected, `${button.value === this.value}`);
      button.tabIndex = button.value === this.value ? 0 : -1;
    }
  }

  /** @param {number | undefined} step */
  #step(step) {
    if (!step) return;
    const offered = this.#buttons.filter((button) => !button.hidden);
    const index = offered.findIndex((button) => button.value === this.value);
    const next = offered[(index + step + offered.length) % offered.length];
    this.select(next.value);
    next.focus();
  }
}
