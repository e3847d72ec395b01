// JSON with its numbers intact, and dotted paths into it.

export const keepsNumbers = "rawJSON" in JSON;

/** A number that JavaScript would respell, such as 1.0 or 2^63 - 1, keeps its text and is written back so. */
export const parse = (text) =>
  JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? JSON.rawJSON(source) : value,
  );

export function kindOf(value) {
  if (value === null) return "null";
  if (Array.isArray(value)) return "array";
  return JSON.isRawJSON(value) ? "number" : typeof value;
}

/** For drawing and rounding. What is no number is null. */
export const asNumber = (value) => (kindOf(value) === "number" ? Number(JSON.stringify(value)) : null);

export const isScalar = (value) => !["object", "array"].includes(kindOf(value));

/** Text as it is; anything else as JSON. */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Equal for equal values, whatever their key order. */
export function fingerprint(value) {
  if (isScalar(value)) return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map(fingerprint)}]`;
  const entries = Object.keys(value).map((key) => `${JSON.stringify(key)}:${fingerprint(value[key])}`);
  return `{${entries.sort()}}`;
}

export const own = (value, key) =>
  kindOf(value) === "object" && Object.hasOwn(value, key) ? value[key] : undefined;

export const segments = (path) => path.split(/(?<!\\)\./).map((each) => each.replaceAll("\\.", "."));

export const pathTo = (parent, key) => (parent ? `${parent}.` : "") + key.replaceAll(".", "\\.");

export const labelOf = (path) => path.replace(/^data\./, "").replaceAll("\\.", ".");

export const valueAt = (value, path) => segments(path).reduce(own, value);
