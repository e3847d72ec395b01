// A subject's tabs, as its content types' `presentation` asks for them.

import { variantOf } from "../catalog.js";

/**
 * `[{id, label, variants: [{id, label, record?}]}]`. `contents` maps a content type to its records.
 * The content type and variant that a link names have a tab whatever its presentation says.
 */
export function tabsOf(type, contents, named) {
  const isShown = ({ id, presentation }) => {
    const when = presentation?.tab ?? "whenPresent";
    return id === named.content || when === "always" || (when === "whenPresent" && contents.has(id));
  };
  const tabs = type.contentTypes.filter(isShown).map((content) => ({
    id: content.id,
    label: content.presentation?.label || content.name || content.id,
    order: content.presentation?.order,
    variants: variantsOf(
      content,
      contents.get(content.id) ?? [],
      content.id === named.content && named.variant,
    ),
  }));
  return tabs.sort(byOrder);
}

function variantsOf(content, records, named) {
  const held = new Map(records.map((record) => [variantOf(content, record), record]));
  const presented = new Map((content.presentation?.values ?? []).map((each) => [each.value, each]));
  const promised = (id) => held.has(id) || content.presentation.tab === "always";
  return [...new Set([...[...presented.keys()].filter(promised), ...held.keys(), ...(named ? [named] : [])])]
    .map((id) => ({
      id,
      label: presented.get(id)?.label || id || "default",
      order: presented.get(id)?.order,
      record: held.get(id),
    }))
    .sort(byOrder);
}

/** Those with no order follow, as they were declared. */
const byOrder = (a, b) => rank(a) - rank(b);

const rank = ({ order }) => (order == null ? Number.MAX_VALUE : Number(JSON.stringify(order)));
