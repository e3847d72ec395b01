// Reading from the service.

import { parse } from "./json.js";

const KEY = "memorix-key";

/** The key lives as long as the tab, and travels only in a header. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

export class Refusal extends Error {
  constructor({ code, message, next, request_id: requestId }) {
    super(message);
    Object.assign(this, { code, next, requestId });
  }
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

  query(query) {
    return this.#send("v1/query", { method: "POST", body: JSON.stringify(query) });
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
