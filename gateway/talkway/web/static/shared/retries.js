import { backoffMs } from "../lib/backoff.js";

/**
 * Repeats a read that nobody pressed a button for, and that nobody could therefore repeat.
 * @template T
 * @param {() => Promise<T>} read
 * @param {() => boolean} isWanted
 * @returns {Promise<T | undefined>} Nothing, if it was refused for good or is no longer wanted.
 */
export async function withRetries(read, isWanted) {
  for (let failures = 0; ; failures++) {
    try {
      return await read();
    } catch (error) {
      const { code, retryable } = /** @type {{code?: string, retryable?: boolean}} */ (error);
      if (retryable === false && code !== "internal") return;
    }
    await new Promise((resolve) => setTimeout(resolve, backoffMs(failures)));
    if (!isWanted()) return;
  }
}
