// Reading from the service.

import { parse } from "./json.js";

const KEY = "memorix-key";
const INDEX_TRIES = 10;

/** The key lives as long as the tab, and travels only in a header. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

export class Refusal extends Error {
  constructor({ code, message, next, issues, request_id: requestId }) {
    super(message);
    Object.assign(this, { code, next, issues, requestId });
  }
}

/** The JSON list in a parameter of a link. */
export function listIn(text, isItem) {
  try {
    const list = parse(text ?? "[]");
    if (list.every(isItem)) return list;
  } catch {
    // Reported below, like any other value of the wrong shape.
  }
  throw new Refusal({
    message: "This link is damaged.",
    next: "It may have been cut short. Open the type from the list.",
  });
}

/** For `catch`: turns the refusal with this code into null. */
export const nullOn = (code) => (error) => {
  if (error.code === code) return null;
  throw error;
};

/** One page's requests, in one org. They end when the reader leaves the page. */
export class Api {
  constructor(org, signal) {
    Object.assign(this, { org, signal });
  }

  get(path, parameters = {}) {
    const given = Object.entries(parameters).filter(([, value]) => value != null);
    return this.#send(given.length ? `${path}?${new URLSearchParams(given)}` : path);
  }

  /** The items of every page. */
  async all(path, parameters, cursor) {
    const { items, nextCursor } = await this.get(path, { ...parameters, limit: 1000, cursor });
    return nextCursor ? [...items, ...(await this.all(path, parameters, nextCursor))] : items;
  }

  /** A first search waits for its index to be built. */
  async query(query, tries = INDEX_TRIES) {
    try {
      return await this.#send("v1/query", { method: "POST", body: JSON.stringify(query) });
    } catch (error) {
      if (error.code !== "INDEX_NOT_READY" || !tries) throw error;
      await this.pause(1000);
      return this.query(query, tries - 1);
    }
  }

  snapshot(query) {
    return this.#send("v1/snapshot", { method: "POST", body: JSON.stringify(query) });
  }

  async count(selection) {
    return (await this.query({ ...selection, count: true, limit: 1, select: ["recordId"] })).total;
  }

  pause(milliseconds) {
    return new Promise((resolve) => setTimeout(resolve, milliseconds));
  }

  async #send(url, request = {}) {
    const headers = { "content-type": "application/json" };
    if (this.org) headers["x-memorix-org-id"] = encodeURIComponent(this.org);
    // A header holds bytes, and the service reads them as UTF-8.
    if (key.get())
      headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(key.get()))}`;
    let response, body;
    try {
      response = await fetch(url, { ...request, headers, signal: this.signal, cache: "no-store" });
      body = parse(await response.text());
    } catch {
      throw new Refusal({
        message: response
          ? `The reply (HTTP ${response.status}) was not JSON.`
          : "The service did not answer.",
        next: "Check that it is running and can be reached, then try again.",
      });
    }
    if (!response.ok) throw new Refusal(body);
    return body;
  }
}
