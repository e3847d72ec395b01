// An org at a glance.

import { h } from "../dom.js";
import { card, code, counted, joined } from "../parts.js";
import { empty, later } from "../states.js";
import { diagram } from "../topology/diagram.js";
import { graphOf } from "../topology/graph.js";
import { orgChooser } from "./orgs.js";
import { relationshipTable } from "./rules.js";

export async function overviewPage({ api, catalog }) {
  if (!catalog.types.length) {
    return [
      h("h1", "This org has no types yet"),
      empty(
        "Install a pack, or open another org.",
        code("memorix pack ensure FILE"),
        " installs one, and ",
        code("memorix pack infer"),
        " drafts one from sample data.",
      ),
      later(orgChooser(api)),
    ];
  }
  const graph = graphOf(await api.get("api/metadata/topology"), catalog);
  const { element, setNote } = diagram(graph);
  countRecords(api, catalog.types, setNote);
  return [
    h("h1", "Overview"),
    h(
      "p.muted",
      `${counted(catalog.types.length, "object type")}, from `,
      joined(catalog.agentIds.map(code)),
    ),
    card("Topology", element),
    catalog.relationships.length > 0 &&
      card("Relationships", relationshipTable(catalog.relationships, catalog)),
  ];
}

/** One at a time, because a count reads every row. */
async function countRecords(api, types, setNote) {
  for (const { id } of types) {
    const total = await api.count({ find: id }).catch(() => null);
    setNote(id, total === null ? "count failed" : counted(total, "record"));
  }
}
