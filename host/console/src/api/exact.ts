const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** As `JSON.parse`, but a whole number that a double cannot hold becomes the text of its digits. */
export function parseExact(json: string): unknown {
  const isInexact = (token: string) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  return JSON.parse(
    /\d{16}/.test(json) ? json.replace(STRING_OR_NUMBER, (it) => (isInexact(it) ? `"${it}"` : it)) : json,
  );
}
