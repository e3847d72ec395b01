// Choosing an org.

import { Api, nullOn } from "../api.js";
import { h } from "../dom.js";
import { badge, card, form, labelled, table } from "../parts.js";
import { go, href } from "../place.js";
import { empty } from "../states.js";

export async function orgsPage({ api }) {
  return [h("h1", "Choose an org"), await orgChooser(api)];
}

export async function orgChooser(api) {
  const listed = await new Api(null, api.signal).get("api/orgs").catch(nullOn("FORBIDDEN"));
  if (!listed) {
    return empty(
      "This key is for one org.",
      h("a", { href: href({ org: null }) }, "Open it"),
      ", or forget the key and use another.",
    );
  }
  const rows = listed.items.map((org) => [
    [h("a", { href: href({ org: org.id }) }, org.id), org.state !== "ready" && badge(org.state, "changed")],
    org.records.toLocaleString("en"),
    size(org.bytes),
  ]);
  return [
    form(
      { class: "fields toolbar" },
      ({ org }) => go({ org: org.trim() }),
      labelled(
        "Org name",
        h("input", { name: "org", required: true, autocapitalize: "off", spellcheck: "false" }),
      ),
      h("button.primary", "Open"),
    ),
    rows.length > 0 && card(null, table(["Org", "Records", "Size"], rows)),
  ];
}

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
