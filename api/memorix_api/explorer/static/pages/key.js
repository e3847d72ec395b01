// Asking for a key.

import { key } from "../api.js";
import { h } from "../dom.js";
import { form, labelled } from "../parts.js";
import { reload } from "../place.js";

export function keyPage(refusal) {
  const wasRefused = key.get() !== null;
  key.forget();
  const use = (values) => {
    key.set(values.key.trim());
    reload();
  };
  return h(
    "section.card.gate",
    h("h1", "This service needs a key"),
    h("p.muted", "Use the admin key, or a key with the read scope. This tab keeps it until you close it."),
    wasRefused && h("p.failure", { role: "alert" }, refusal.message),
    form(
      { class: "fields" },
      use,
      labelled(
        "Key",
        h("input", { name: "key", type: "password", required: true, autofocus: true, autocomplete: "off" }),
      ),
      h("button.primary", "Open"),
    ),
  );
}
