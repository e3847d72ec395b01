// One record: its content, and what the service knows about it.

import { contentOf, fieldsOf } from "../catalog.js";
import { h } from "../dom.js";
import { card, code, facts, folded, time } from "../parts.js";
import { subjectHref } from "../place.js";
import { later } from "../states.js";
import { source, tree } from "../values.js";

const SHOWN_ELSEWHERE = [
  "format",
  "recordId",
  "revision",
  "objectType",
  "contentType",
  "dataCategory",
  "concept",
  "data",
  "_system",
];

export function recordBody({ api, catalog }, record) {
  const type = catalog.type(record.objectType);
  const fields = fieldsOf(type, contentOf(type, record.contentType));
  const link = (path, recordId) => {
    const objectType = fields.find((field) => field.path === path)?.refersTo?.objectType;
    return objectType && subjectHref({ objectType, recordId });
  };
  const others = Object.keys(record).filter((root) => !SHOWN_ELSEWHERE.includes(root));
  const markdown = async () => {
    const whole = await api.get("api/data/content/one", {
      ...catalog.address(record),
      revision: record.revision,
      includeDeleted: true,
      markdown: true,
    });
    return h("pre", { tabindex: 0 }, whole._markdown?.content ?? "This revision has no markdown.");
  };
  return card(
    "Data",
    tree(record.data, { path: "data", link }),
    others.map((root) => [h("h3", root), tree(record[root], { path: root, link })]),
    h(
      "div.folds",
      folded("JSON", () => source(record)),
      folded("Markdown", () => later(markdown())),
    ),
  );
}

export function recordFacts({ revision, concept, _system: system }) {
  const { primary, alternates = [] } = concept.identifiers;
  const identifier = ({ issuer, kind, value }) =>
    h("div", code(value), h("span.muted", ` ${[issuer, kind].filter(Boolean).join(" ")}`));
  return card(
    "Details",
    facts([
      ["Title", concept.title],
      ["Known as", [primary, ...alternates].map(identifier)],
      ["Revision", `${revision}, ${system.state}`],
      ["Created", time(system.createdAt)],
      ["Modified", time(system.modifiedAt)],
      ["Observed", system.observedAt && time(system.observedAt)],
      ["Written by", system.provenance?.caller],
      ["Source", system._datasource?.origin],
      ["Mapping", system.provenance?.mappingId && tree(system.provenance.mappingId)],
    ]),
  );
}
