const NEAR_PX = 24;
const FAR_PX = 200;
const GLIDE_MS = 1500;

/**
 * Follows the end of a list that grows. Once its reader scrolls up, it holds their row still
 * instead, also while rows are added above. Not every browser anchors a scroll by itself, and a
 * reversed column, which would follow for free, paints all its rows again for each new line.
 */
export class Scrolling {
  #scroller;
  #rows;
  #onMove;
  #following = true;
  #top = 0;
  /** Until then, or the next input, scrolling up is the rest of a glide that a jump overrode. */
  #glideEnds = 0;
  /** @type {{row: HTMLElement, top: number} | undefined} */
  #anchor;
  /** @type {HTMLElement | undefined} The anchor until the next input, since rows above may grow. */
  #shown;

  /**
   * @param {HTMLElement} scroller
   * @param {HTMLElement} rows Its one child.
   * @param {(farFromTheEnd: boolean) => void} onMove
   */
  constructor(scroller, rows, onMove) {
    this.#scroller = scroller;
    this.#rows = rows;
    this.#onMove = onMove;
    scroller.addEventListener("scroll", () => {
      // A list that shrinks scrolls up too, but stays at its end.
      const byReader = scroller.scrollTop < this.#top && performance.now() > this.#glideEnds;
      if (byReader) this.#following &&= this.#below < 1;
      if (scroller.scrollTop > this.#top) this.#following ||= this.#below < NEAR_PX;
      this.#settle();
    });
    const onInput = () => {
      this.#glideEnds = 0;
      this.#shown = undefined;
    };
    for (const input of ["wheel", "pointerdown", "keydown"]) {
      scroller.addEventListener(input, onInput, { passive: true });
    }
    const sizes = new ResizeObserver(() => {
      // A hidden list forgets its position.
      if (!scroller.clientHeight) this.#following = true;
      this.#settle();
    });
    sizes.observe(scroller);
    sizes.observe(rows);
  }

  follow() {
    this.#shown = undefined;
    this.#following = true;
    this.#settle();
  }

  /** Keeps what is in view where it is, whatever changes below. */
  hold() {
    this.#following = false;
    this.#anchor = this.#firstInView();
  }

  /**
   * Keeps a row where it is on the screen, through a change that may move it in the list.
   * @param {HTMLElement} row
   * @param {() => void} change
   */
  keep(row, change) {
    const place = row.offsetTop - this.#scroller.scrollTop;
    change();
    this.#scroller.scrollTop = row.offsetTop - place;
    this.#following = this.#below < 1;
    this.#anchor = undefined;
    this.#settle();
  }

  /** @param {HTMLElement} row Comes to the middle, or to the top if it is too tall for that. */
  show(row) {
    const room = this.#scroller.clientHeight - row.offsetHeight;
    this.#scroller.scrollTop = row.offsetTop - Math.max(room / 2, NEAR_PX);
    this.#following = this.#below < 1;
    this.#anchor = undefined;
    this.#shown = row;
    this.#settle();
  }

  jump() {
    this.#glideEnds = performance.now() + GLIDE_MS;
    this.follow();
  }

  get #below() {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    return scrollHeight - scrollTop - clientHeight;
  }

  #settle() {
    const scroller = this.#scroller;
    const { row, top = 0 } = this.#anchor ?? {};
    const shift = this.#following ? this.#below : row?.isConnected && row.offsetTop - top;
    if (shift) scroller.scrollTop += shift;
    this.#top = scroller.scrollTop;
    this.#anchor = this.#following ? undefined : this.#firstInView();
    this.#onMove(this.#below > FAR_PX);
  }

  #firstInView() {
    const rows = /** @type {HTMLElement[]} */ ([...this.#rows.children]);
    // The first row may be the button for older ones, which stays on top.
    const row = this.#shown?.isConnected
      ? this.#shown
      : rows.slice(1).find((row) => row.offsetTop + row.offsetHeight > this.#top);
    return row && { row, top: row.offsetTop };
  }
}
