// Loading, empty and failed.

import { fill, h } from "./dom.js";
import { reload } from "./place.js";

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
  promise.catch(failure).then((content) => fill(slot, content));
  return slot;
}

/**
 * Appends the first page's nodes to `list`, and resolves to a button that appends the next, if there is one.
 * `load(cursor)` resolves to `{nodes, nextCursor}`.
 */
export async function paged(list, load, cursor) {
  const { nodes, nextCursor } = await load(cursor);
  list.append(...nodes);
  if (!nextCursor) return null;
  const onclick = async () => {
    button.disabled = true;
    const next = await paged(list, load, nextCursor).catch(failure);
    button.replaceWith(next ?? "");
    list.tabIndex = -1;
    (next ?? list).focus({ preventScroll: true });
  };
  const button = h("button.more", { type: "button", onclick }, "Show more");
  return button;
}
