// What the packs declare about an object type or an abstract.

import { fieldsOf } from "../catalog.js";
import { h } from "../dom.js";
import { asText, kindOf } from "../json.js";
import { badge, card, code, facts, folded, joined, table } from "../parts.js";
import { href } from "../place.js";
import { source, tree } from "../values.js";
import { abstractAt, typeHeading } from "./heading.js";

const typeLink = (id) => h("a", { href: href({ page: "rules", type: id }) }, id);

export function rulesPage(context) {
  const { catalog, place } = context;
  const abstract = abstractAt(catalog, place);
  const rules = abstract ? abstractRules(abstract) : typeRules(catalog.type(place.type), catalog);
  const reaches = (end) =>
    abstract ? end.abstractType === abstract.id : catalog.admitted(end).includes(place.type);
  const relationships = catalog.relationships.filter((each) => reaches(each.from) || reaches(each.to));
  return [
    typeHeading(context),
    rules,
    relationships.length > 0 && card("Relationships", relationshipTable(relationships, catalog)),
    folded("The whole declaration, as JSON", () => source(abstract ?? catalog.type(place.type))),
  ];
}

export function relationshipTable(definitions, catalog) {
  const end = ({ abstractType }) => (catalog.abstract(abstractType) ? typeLink(abstractType) : abstractType);
  const origin = ({ sourcePath, objectType, fromPath, toPath }) => {
    if (sourcePath) return code(sourcePath);
    return fromPath && toPath ? code(`${objectType}: ${fromPath} → ${toPath}`) : "Explicit links";
  };
  const rows = definitions.map((each) => [
    [each.name, h("code.under", each.id)],
    [end(each.from), each.directionality === "directed" ? " → " : " ↔ ", end(each.to)],
    each.meaning,
    joined(each.discoveryRules.map(origin)),
  ]);
  return table(["Name", "Between", "Meaning", "Found from"], rows);
}

export function deletionPolicy({ profile: { deletion } }) {
  if (deletion.mode === "logical") return "Logical: the record is hidden, and its history stays.";
  if (deletion.mode === "untracked") return "Untracked: the record is erased, and leaves no trace.";
  return `Tracked: the record is erased, and the ledger gets an entry ${deletion.keepBody ? "with" : "without"} its body.`;
}

function typeRules(type, catalog) {
  const abstracts = catalog.abstracts.filter((each) =>
    each.members.some((member) => member.objectType === type.id),
  );
  const mappings = catalog.mappings.filter((each) => each.objectType === type.id);
  const mappingRow = (each) => [
    folded(code(each.id), () => source(each.map)),
    each.purpose,
    each.contentType,
    each.sourceId ?? each.abstractType,
  ];
  return [
    h("p", "A member of ", joined(abstracts.map((each) => typeLink(each.id))), "."),
    type.contentTypes.map((content) => contentRules(content, fieldsOf(type, content))),
    mappings.length > 0 &&
      card(
        "Mappings",
        table(["Mapping", "Purpose", "Content type", "Source or abstract"], mappings.map(mappingRow)),
      ),
  ];
}

function contentRules(content, fields) {
  const { discriminator, writer } = content;
  const schemas = Object.entries(content.schema ?? {}).map(([variant, schema]) =>
    folded(discriminator ? ["For ", code(variant)] : "JSON Schema", () => source(schema)),
  );
  const fieldRow = (field) => [
    code(field.path),
    [field.valueType, field.refersTo && [" → ", typeLink(field.refersTo.objectType)]],
    field.enum ? tree(field.enum) : h("span.muted", "Any"),
  ];
  return card(
    [content.id, content.leading && badge("leading"), content.required && badge("required")],
    facts([
      ["About", content.description ?? (content.notes && tree(content.notes))],
      ["Required because", content.requiredReason],
      ["Deletion", deletionPolicy(content)],
      [
        "Variants",
        discriminator && [
          "One row for each ",
          code(discriminator.path),
          discriminator.defaultValue && [", by default ", code(discriminator.defaultValue)],
        ],
      ],
      ["Writer", kindOf(writer) === "object" ? tree(writer) : writer ? code(asText(writer)) : "Any caller"],
      ["Owner", content.owner && ["Only a row’s owner may change it (", code(content.owner), ")."]],
      ["Private metadata", joined((content.privateMetadata ?? []).map(code))],
      ["Snapshot buckets", content.profile.allowSnapshotBuckets ? "Allowed" : "Not allowed"],
      ["Retention", content.retention && tree(content.retention)],
      ["Schema", schemas.length ? schemas : "None: any data is accepted."],
    ]),
    fields.length > 0 && table(["Field", "Type", "Values"], fields.map(fieldRow)),
  );
}

/** A row for each property, and a column for where each member keeps it. */
function abstractRules({ properties = [], members }) {
  const binding = (member, property) => {
    const bound = member.properties.find((each) => each.abstractProperty === property.id);
    if (!bound) return h("span.muted", "Not bound");
    return [
      bound.contentType !== member.contentType && `${bound.contentType}: `,
      bound.mappingId ? ["mapping ", code(bound.mappingId)] : code(bound.propertyPath),
      bound.reverse && badge("writable"),
    ];
  };
  const rows = properties.map((property) => [
    [code(property.id), property.required && badge("required")],
    property.enum ? tree(property.enum) : property.valueType,
    ...members.map((member) => binding(member, property)),
  ]);
  return card(
    "Properties",
    table(["Property", "Type", ...members.map((each) => h("th", "In ", typeLink(each.objectType)))], rows),
  );
}
