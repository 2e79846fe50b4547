const PROBE_MS = 4000;

/**
 * Tells a quiet socket from a dead one. Silence alone proves nothing, because a background tab's
 * timers and events freeze. So it asks the gateway something, and only no reply to that counts.
 */
export class Watchdog {
  #quietMs;
  #probe;
  #onDead;
  #heardAt = Date.now();
  #probing = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /** @param {{heartbeatS: number, probe: () => void, onDead: () => void}} options */
  constructor({ heartbeatS, probe, onDead }) {
    this.#quietMs = heartbeatS * 2000;
    this.#probe = probe;
    this.#onDead = onDead;
    this.#watch();
  }

  heard() {
    this.#heardAt = Date.now();
    if (this.#probing) this.#watch();
  }

  check() {
    if (!this.#probing) this.#ask();
  }

  stop() {
    clearTimeout(this.#timer);
  }

  #watch() {
    this.stop();
    this.#probing = false;
    const leftMs = Math.min(this.#heardAt + this.#quietMs - Date.now(), this.#quietMs);
    if (leftMs > 0) this.#timer = setTimeout(() => this.#watch(), leftMs);
    else this.#ask();
  }

  #ask() {
    this.stop();
    this.#probing = true;
    const askedAt = Date.now();
    this.#timer = setTimeout(() => {
      // A timer this late was frozen, and the reply may be queued right behind it.
      if (Date.now() - askedAt > 2 * PROBE_MS) this.#ask();
      else this.#onDead();
    }, PROBE_MS);
    this.#probe();
  }
}

/**
 * Calls `listener` when a page comes back or its network changes. In Node it does nothing.
 * @param {() => void} listener
 * @param {AbortSignal} signal
 */
export function onWake(listener, signal) {
  if (typeof document === "undefined") return;
  for (const name of ["online", "offline", "pageshow"]) {
    addEventListener(name, listener, { signal });
  }
  document.addEventListener("resume", listener, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || listener(), { signal });
}
