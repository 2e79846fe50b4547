/** A conversation as UI messages, from the gateway. */
export class History {
  /** How many pages to load, from the newest back. */
  pages = 1;

  #client;
  #path;
  /** @type {Map<string, string>} Data URLs, by link. An `<img>` can't send a token. */
  #images = new Map();

  constructor(client, id) {
    this.#client = client;
    this.#path = `v1/ai-sdk/chat/${encodeURIComponent(id)}/messages?images=links`;
  }

  async load() {
    let { messages, before } = await this.#page("");
    for (let count = 1; before && count < this.pages; count++) {
      const older = await this.#page(`&before=${before}`);
      messages = [...older.messages, ...messages];
      before = older.before;
    }
    const images = messages
      .flatMap((message) => message.parts)
      .filter((part) => part.type === "file" && part.mediaType.startsWith("image/"));
    this.keepImages(images.map((part) => part.url));
    for (const part of images) part.url = await this.#image(part.url).catch(() => part.url);
    return { messages, more: Boolean(before) };
  }

  /** Forgets all others, which may have been erased. */
  keepImages(links) {
    for (const link of this.#images.keys()) if (!links.includes(link)) this.#images.delete(link);
  }

  async #page(query) {
    return (await this.#client.fetch(this.#path + query)).json();
  }

  async #image(link) {
    if (!this.#images.has(link)) {
      const blob = await (await this.#client.fetch(link.slice(1))).blob();
      this.#images.set(link, await dataUrlOf(blob));
    }
    return this.#images.get(link);
  }
}

function dataUrlOf(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
