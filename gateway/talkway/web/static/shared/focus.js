// Keeps the keyboard's way short, and its focus somewhere.

const CONTROLS = "a[href], button, input, select, textarea, summary, [tabindex]";
const STEPS = new Map([
  ["ArrowUp", -1],
  ["ArrowDown", 1],
]);

/** @type {WeakMap<Element, {selector: string, always: string}>} */
const lists = new WeakMap();

/**
 * The element that has the focus, in the document or shadow root of `node`.
 * @param {Node} node
 */
export function focused(node) {
  return /** @type {HTMLElement | null} */ (
    /** @type {Document} */ (node.getRootNode()).activeElement ?? null
  );
}

/**
 * Gives the focus of a control that was redrawn to its like in `redrawn`, or else to what held it.
 * @param {HTMLElement} control
 * @param {Element | undefined} redrawn
 * @param {Element} parent
 */
export function refocus(control, redrawn, parent) {
  const label = (/** @type {Element} */ it) => `${it.tagName} ${it.ariaLabel ?? it.textContent}`;
  const likes = redrawn ? [redrawn, ...redrawn.querySelectorAll(CONTROLS)] : [];
  const candidates = [
    control,
    likes.find((it) => label(it) === label(control)),
    parent.closest("[tabindex]"),
  ];
  for (const candidate of /** @type {(HTMLElement | undefined)[]} */ (candidates)) {
    candidate?.focus({ preventScroll: true });
    if (candidate && focused(parent) === candidate) return;
  }
}

/**
 * Lets a person type on in the same field, though `redraw` makes it anew among others of its kind.
 * @param {Element} form
 * @param {() => void} redraw
 */
export function keepingCaret(form, redraw) {
  const old = /** @type {HTMLInputElement | null} */ (focused(form));
  const label = old?.labels?.[0]?.textContent;
  if (!label || !form.contains(old)) return redraw();
  const namesakes = () =>
    /** @type {HTMLInputElement[]} */ ([...form.querySelectorAll(CONTROLS)]).filter(
      (it) => it.labels?.[0]?.textContent === label,
    );
  const [index, { selectionStart, selectionEnd }] = [namesakes().indexOf(old), old];
  redraw();
  if (old.isConnected) return;
  const control = namesakes()[index];
  control?.focus({ preventScroll: true });
  if (typeof selectionStart === "number") control?.setSelectionRange(selectionStart, selectionEnd);
}

/**
 * The up and down arrows move through a long list, and Tab passes over most of it.
 * @param {HTMLElement} container
 * @param {string} selector Its items.
 * @param {string} always The items in which Tab stops, beside the one that has the focus.
 */
export function roving(container, selector, always = ":first-child") {
  lists.set(container, { selector, always });
  container.dataset.roving = "";
  container.addEventListener("keydown", (event) => {
    const step = STEPS.get(event.key);
    const target = /** @type {HTMLElement} */ (event.target);
    if (!step || target.matches("input, select, textarea")) return;
    const items = /** @type {HTMLElement[]} */ ([...container.querySelectorAll(selector)]);
    const index = items.findIndex((item) => item.contains(target));
    const next = index < 0 ? items.at(step < 0 ? -1 : 0) : items[index + step];
    if (!next) return;
    event.preventDefault();
    if (!next.matches(CONTROLS)) next.tabIndex = -1;
    next.focus();
  });
}

/**
 * Takes the other items' controls out of the order for this one key press. Done for good, it would
 * have to follow each link that an answer gains.
 * @param {KeyboardEvent} event
 */
function skipItems(event) {
  if (event.key !== "Tab") return;
  const target = /** @type {Element} */ (event.composedPath()[0]);
  const root = /** @type {ParentNode} */ (target.getRootNode());
  for (const container of root.querySelectorAll("[data-roving]")) {
    const { selector = "*", always = "*" } = lists.get(container) ?? {};
    const skipped = [...container.querySelectorAll(selector)]
      .filter((item) => !item.contains(target) && !item.matches(always))
      .flatMap((item) => [item, ...item.querySelectorAll(CONTROLS)])
      .map((it) => /** @type {HTMLElement} */ (it))
      .filter((it) => it.tabIndex >= 0);
    for (const control of skipped) control.tabIndex = -1;
    restore.push(...skipped);
  }
  setTimeout(restoreItems);
}

/** @type {HTMLElement[]} */
const restore = [];

function restoreItems() {
  for (const control of restore.splice(0)) control.tabIndex = 0;
}

addEventListener("keydown", (event) => {
  restoreItems();
  skipItems(event);
});
