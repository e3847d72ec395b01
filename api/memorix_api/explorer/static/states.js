// Loading, empty and failed.

import { fill, h } from "./dom.js";
import { reload, remember } from "./place.js";

const pending = new Set();

export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", advice));

export const loading = () => h("p.loading", { role: "status", "aria-busy": "true" }, "Loading…");

export function failure(error, ...actions) {
  return h(
    "div.failure",
    { role: "alert" },
    h("strong", error.message),
    error.next && h("p", error.next),
    error.code && h("p.muted", h("code", error.code), ` · request ${error.requestId}`),
    h("p.actions", actions, h("button", { type: "button", onclick: reload }, "Try again")),
  );
}

/** A part that loads by itself, and fails without taking the page with it. */
export function later(promise) {
  const slot = h("div", loading());
  const filled = promise.catch(failure).then((content) => fill(slot, content));
  pending.add(filled);
  filled.then(() => pending.delete(filled));
  return slot;
}

export const allLoaded = () => Promise.all(pending);

/**
 * Appends the first page's nodes to `list`, and resolves to a button that appends the next, if there is one.
 * `load(cursor)` resolves to `{nodes, nextCursor}`. After Back or a reload, the list of this `name` is as long as it was.
 */
export async function paged(name, list, load) {
  const memory = `pages of ${name}`;
  let [pages, cursor] = [0];
  async function extend(upTo) {
    do {
      const { nodes, nextCursor } = await load(cursor);
      list.append(...nodes);
      [pages, cursor] = [pages + 1, nextCursor];
    } while (cursor && pages < upTo);
    return cursor ? h("button.more", { type: "button", onclick }, "Show more") : null;
  }
  async function onclick({ target: button }) {
    button.disabled = true;
    remember({ [memory]: pages + 1 });
    const next = await extend(pages + 1).catch(failure);
    button.replaceWith(next ?? "");
    list.tabIndex = -1;
    (next ?? list).focus({ preventScroll: true });
  }
  return extend(history.state?.[memory] ?? 1);
}
