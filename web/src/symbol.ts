/** Tells which function of Rust's standard library a symbol names, however it is spelled. */

/** Left out, since a mangling may abbreviate them and a release may move a function among them. */
const MODULES = new Set(["std", "io", "stdio", "process", "thread", "functions", "time"]);

/** In each mangling: what is to be passed over, or else the length of the word that follows. */
const LEGACY = /(\d+)|./gy;
const V0 = /[Bs][0-9A-Za-z]*_|(\d+)_?|./gy;

function demangle(symbol: string, token: RegExp): string {
  const words = [];
  for (let found; (found = token.exec(symbol)); ) {
    if (found[1] === undefined) continue;
    // A closure's name is empty.
    words.push(symbol.slice(token.lastIndex, (token.lastIndex += Number(found[1]))) || "closure");
  }
  return words.join(" ");
}

/**
 * The words of a symbol that matter, as `Instant now`. It may be mangled in either of rustc's ways,
 * or plain, as wasm-bindgen leaves it. A stream's lock counts as the stream. `undefined` unless its
 * path starts in `std`.
 */
export function keyOf(symbol: string): string | undefined {
  const token = symbol.startsWith("_ZN") ? LEGACY : symbol.startsWith("_R") ? V0 : undefined;
  const text = token ? demangle(symbol, token) : symbol;
  const noise = /_?\$\w+\$|\[[0-9a-f]+\]|\bh[0-9a-f]{16}\b|\bas\b|(?<=Std(out|err))Lock/g;
  const words = text.replaceAll(noise, " ").match(/\w+/g);
  return words?.[0] === "std" ? words.filter((word) => !MODULES.has(word)).join(" ") : undefined;
}
