// A subject's tabs, as its content types' `presentation` asks for them.

import { variantOf } from "../catalog.js";
import { asNumber } from "../json.js";

/**
 * `[{id, label, variants: [{id, label, record?, erasure?}]}]`, where an erasure is the ledger's last entry.
 * The content type and variant that a link names have a tab whatever its presentation says.
 */
export function tabsOf(type, { contents, erased }, named) {
  const erasures = Map.groupBy(erased, (entry) => entry.contentType);
  const isShown = ({ id, presentation }) => {
    const when = presentation?.tab ?? "whenPresent";
    const isPresent = contents.has(id) || erasures.has(id);
    return id === named.content || when === "always" || (when === "whenPresent" && isPresent);
  };
  const tabs = type.contentTypes.filter(isShown).map((content) => ({
    id: content.id,
    label: content.presentation?.label || content.name || content.id,
    order: content.presentation?.order,
    variants: variantsOf(
      content,
      contents.get(content.id) ?? [],
      erasures.get(content.id) ?? [],
      content.id === named.content && named.variant !== undefined ? [named.variant] : [],
    ),
  }));
  return tabs.sort(byOrder);
}

function variantsOf(content, records, erasures, named) {
  const erased = new Map(erasures.map((entry) => [entry.variant, entry]));
  const held = new Map(records.map((record) => [variantOf(content, record), record]));
  const presented = new Map((content.presentation?.values ?? []).map((each) => [each.value, each]));
  const promised = (id) => held.has(id) || erased.has(id) || content.presentation.tab === "always";
  return [...new Set([...[...presented.keys()].filter(promised), ...held.keys(), ...erased.keys(), ...named])]
    .map((id) => ({
      id,
      label: presented.get(id)?.label || id || "default",
      order: presented.get(id)?.order,
      record: held.get(id),
      erasure: erased.get(id),
    }))
    .sort(byOrder);
}

/** Those with no order follow, as they were declared. */
const byOrder = (a, b) => rank(a) - rank(b);

const rank = ({ order }) => (order == null ? Number.MAX_VALUE : asNumber(order));
