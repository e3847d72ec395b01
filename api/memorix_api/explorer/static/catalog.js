// Questions about an org's effective metadata.

import { Refusal } from "./api.js";
import { segments, valueAt } from "./json.js";

const ROOTS = new RegExp(
  "^(format|recordId|revision|objectType|contentType|dataCategory|concept|data|subject|context|_metadata|" +
    "_markdown|_audit|_history|analytics|enrichment|insights|_system|associated[A-Z].*)$",
);

/** A path that starts with no envelope root is inside `data`. */
export const rooted = (path) => (ROOTS.test(segments(path)[0]) ? path : `data.${path}`);

export class Catalog {
  constructor(effective) {
    this.types = effective.objectTypes;
    this.abstracts = effective.abstractTypes;
    this.relationships = effective.relationshipDefinitions;
    this.mappings = effective.mappings;
    this.rollups = effective.analytics ?? [];
    this.agentIds = effective.agentIds;
  }

  type(id) {
    return this.types.find((each) => each.id === id) ?? unknown(`This org has no type “${id ?? ""}”.`);
  }

  abstract(id) {
    return this.abstracts.find((each) => each.id === id);
  }

  rollup(id) {
    return this.rollups.find((each) => each.id === id) ?? unknown(`This org has no rollup “${id ?? ""}”.`);
  }

  /** The ids of the object types that one end of a relationship admits. */
  admitted(end) {
    return this.abstract(end.abstractType)?.members.map((each) => each.objectType) ?? [];
  }

  /** The address of a record, whose variant is in its data. */
  address(record) {
    const { objectType, contentType, recordId } = record;
    return {
      objectType,
      contentType,
      recordId,
      variant: variantOf(contentOf(this.type(objectType), contentType), record),
    };
  }

  /** The part of a link that picks this record among its subject's. */
  tabOf(record) {
    const content = contentOf(this.type(record.objectType), record.contentType);
    return { content: content.id, variant: content.discriminator && variantOf(content, record) };
  }
}

/** The named content type, or the leading one. */
export const contentOf = (type, id) =>
  type.contentTypes.find((each) => (id ? each.id === id : each.leading)) ??
  unknown(`The type “${type.id}” has no content type “${id}”.`);

export const fieldsOf = (type, content) =>
  type.fields
    .filter((field) => (field.contentType ?? content.id) === content.id)
    .map((field) => ({ ...field, path: rooted(field.path) }));

export const variantOf = ({ discriminator }, record) =>
  discriminator ? (valueAt(record, rooted(discriminator.path)) ?? discriminator.defaultValue ?? "") : "";

function unknown(message) {
  throw new Refusal({
    message,
    next: "Its pack may have been changed or uninstalled. Choose one from the list.",
  });
}
