/** @import { JsonObject } from "./wire.js" */

/**
 * @typedef {object} AgentSettings The keys of an `[agents]` table, and `approvals` by tool name.
 * @property {string} [description]
 * @property {string} [instructions]
 * @property {string} [model]
 * @property {string[]} [tools]
 * @property {string[]} [handsTo]
 * @property {number} [maxSteps]
 * @property {JsonObject} [context]
 * @property {boolean} [external]
 * @property {boolean} [autoTitle]
 * @property {{[tool: string]: JsonObject}} [approvals]
 */

/** A tenant's agents. Operators may list them, and the rest is for `app`. */
export class Agents {
  #client;

  /** @param {import("./client.js").Talkway} client */
  constructor(client) {
    this.#client = client;
  }

  /**
   * The settings file's and the tenant's own.
   * @returns {Promise<{name: string, description?: string}[]>}
   */
  async list() {
    return (await (await this.#client.fetch("v1/agents")).json()).agents;
  }

  /**
   * What the tenant has stored under this name. Without any, it fails with `not_found`.
   * @param {string} name
   * @returns {Promise<AgentSettings>}
   */
  async get(name) {
    return (await this.#client.fetch(pathOf(name))).json();
  }

  /**
   * Stores an agent of the tenant's own, or its changes to one of the file's.
   * @param {string} name
   * @param {AgentSettings} settings
   * @returns {Promise<AgentSettings>} What is stored.
   */
  async put(name, settings) {
    const [headers, body] = [{ "Content-Type": "application/json" }, JSON.stringify(settings)];
    return (await this.#client.fetch(pathOf(name), { method: "PUT", headers, body })).json();
  }

  /** @param {string} name */
  async delete(name) {
    await this.#client.fetch(pathOf(name), { method: "DELETE" });
  }
}

/** @param {string} name */
function pathOf(name) {
  return `v1/agents/${encodeURIComponent(name)}`;
}
