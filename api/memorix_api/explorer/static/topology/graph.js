// The topology as a graph of two kinds of box: object types, and the relationships and references that join them.
//
// A relationship between two abstracts of ten members each is one box with twenty lines, not a hundred edges, and
// its name never lies across anything else.

/** `{boxes, lines}`. A line joins a `type` to a `joint`; it `arrives` if the edge points at that type. */
export function graphOf({ nodes, edges }, catalog) {
  const types = new Map(nodes.map((node) => [node.id, { ...node, kind: "type", label: node.name }]));
  const boxes = [...types.values()];
  const lines = [];
  const byJoint = Map.groupBy(edges, ({ kind, via, from, to }) =>
    JSON.stringify(kind === "reference" ? [via, from, to] : via),
  );
  for (const group of byJoint.values()) {
    const [{ kind, via, directed }] = group;
    const [sources, targets] = ["from", "to"].map((end) => new Set(group.map((edge) => edge[end])));
    const members = new Set([...sources, ...targets]);
    const loops = sources.size === members.size && targets.size === members.size;
    const definition = kind === "relationship" && catalog.relationships.find((each) => each.id === via);
    const joint = {
      kind,
      label: (loops ? "↻ " : "") + (definition ? definition.name : via.replace(/^data\./, "")),
      about: `${via}: ${[...sources].join(", ")} ${directed ? "→" : "↔"} ${[...targets].join(", ")}`,
    };
    boxes.push(joint);
    for (const id of members)
      lines.push({ joint, type: types.get(id), arrives: directed && !loops && targets.has(id) });
  }
  return { boxes, lines };
}
