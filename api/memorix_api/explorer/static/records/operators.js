// What a condition, `[path, operator, operand]`, can say.

import { labelOf } from "../json.js";

const test = (make) => (path, operand) => ({ [path]: make(operand) });

/** An operator with no `filter` is the query language's own. `takes` is the operand's kind, if not the field's. */
const OPERATORS = new Map([
  ["$eq", { label: "is" }],
  ["$ne", { label: "is not" }],
  ["$contains", { label: "contains", takes: "string" }],
  ["$prefix", { label: "starts with", takes: "string" }],
  ["$gt", { label: ">" }],
  ["$gte", { label: "≥" }],
  ["$lt", { label: "<" }],
  ["$lte", { label: "≤" }],
  ["has", { label: "has", ofLists: true, filter: test(($eq) => ({ $any: { $eq } })) }],
  [
    "lacks",
    { label: "lacks", ofLists: true, filter: (path, each) => ({ $not: filterOf([path, "has", each]) }) },
  ],
  [
    "hasText",
    {
      label: "has one containing",
      ofLists: true,
      takes: "string",
      filter: test(($contains) => ({ $any: { $contains } })),
    },
  ],
  [
    "size",
    { label: "has a length of", ofLists: true, takes: "number", filter: test(($eq) => ({ $size: { $eq } })) },
  ],
  [
    "least",
    { label: "has at least", ofLists: true, takes: "number", filter: test(($gte) => ({ $size: { $gte } })) },
  ],
  ["$exists", { label: "is present", takes: "nothing" }],
  ["absent", { label: "is absent", takes: "nothing", filter: test(() => ({ $exists: false })) }],
  [
    "blank",
    {
      label: "is null or absent",
      takes: "nothing",
      filter: (path) => ({ $or: [{ [path]: { $exists: false } }, { [path]: { $eq: null } }] }),
    },
  ],
]);

/** `[operator, label]` pairs, the likeliest first. */
export const operatorsFor = ({ kind }) =>
  [...OPERATORS]
    .filter(([, { ofLists = false, takes }]) => takes === "nothing" || ofLists === (kind === "array"))
    .map(([operator, { label }]) => [operator, label]);

export const operandKind = (operator) => OPERATORS.get(operator)?.takes;

export const filterOf = ([path, operator, operand]) =>
  OPERATORS.get(operator)?.filter?.(path, operand) ?? { [path]: { [operator]: operand } };

export function wordsOf([path, operator, operand]) {
  const { label = operator, takes } =
    OPERATORS.get(operator === "$exists" && !operand ? "absent" : operator) ?? {};
  return `${labelOf(path)} ${label}${takes === "nothing" ? "" : ` ${JSON.stringify(operand)}`}`;
}
