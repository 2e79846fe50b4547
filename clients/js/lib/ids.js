/** A random id for a command or a conversation. Unlike `randomUUID`, it works without HTTPS. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
