const FIRST_MS = 500;
const LONGEST_MS = 15_000;

/**
 * How long to wait before trying again. It is random, so that clients that failed together
 * don't come back together.
 * @param {number} failures How many tries in a row failed before this one.
 */
export function backoffMs(failures) {
  const ceiling = Math.min(FIRST_MS * 2 ** failures, LONGEST_MS);
  return ceiling * (0.25 + 0.75 * Math.random());
}
