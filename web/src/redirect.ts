/**
 * Makes `println!` and the clocks work, which Rust's standard library leaves dead on this target.
 *
 * The crate exports a stand-in for each such function, named `rankwise:` and that function's path.
 * The module's table of names shows where the function is, and its body is overwritten with a call
 * to the stand-in. Nothing moves, so offsets in debugging information stay true.
 */

import { Reader, leb128, utf8 } from "./binary.js";

const PREFIX = "rankwise:";
const [CUSTOM, TYPES, IMPORTS, FUNCTIONS, EXPORTS, CODE] = [0, 1, 2, 3, 7, 10];
const HASH = "(17h[0-9a-f]{16}E)?$";
const FUNCTION_NAMES = 1;
const [NOP, END, CALL, LOCAL_GET] = [0x01, 0x0b, 0x10, 0x20];

/** The sections that fill `reader`. A custom one goes by its name, and the others by their ids. */
function sections(reader: Reader, named: boolean): Map<number | string, Reader> {
  const found = new Map<number | string, Reader>();
  while (reader.peek() !== undefined) {
    const [id, section] = [reader.byte(), new Reader(reader.sized())];
    found.set(named && id === CUSTOM ? utf8(section.sized()) : id, section);
  }
  return found;
}

/** Matches the symbol of the function at `path`, in either of rustc's manglings. */
function symbolOf(path: string): RegExp {
  const [, stream, method] = path.match(/^<(Stdout|Stderr) as Write>::(\w+)$/) ?? [];
  if (stream) {
    // The same stand-in serves the stream, a reference to it, and its lock.
    const old = `ZN\\d+_.LT.(.RF.)?std..io..stdio..${stream}(Lock)?.u20.as.u20.std..io..Write.GT.`;
    const v0 = `RNvX\\w*?_3std2io5stdio\\w*?${stream}(Lock)?Nt\\w*?5Write`;
    return new RegExp(`^_(${old}|${v0})${method.length}${method}${HASH}`);
  }
  const [crate, ...rest] = path.split("::").map((word) => `${word.length}_?${word}`);
  return new RegExp(`^_(ZN|RN\\w*?_)${crate}\\w*?${rest.join("\\w*?")}${HASH}`);
}

/** Changes the module in place. False if it has no names to go by. */
export function redirect(module: Uint8Array): boolean {
  const all = sections(new Reader(module.subarray(8)), true);
  const read = <T>(section: Reader | undefined, item: (reader: Reader) => T) =>
    section?.list(() => item(section)) ?? [];
  const table = all.get("name");
  const names = read(table && sections(table, false).get(FUNCTION_NAMES), (reader) => ({
    index: reader.leb128(),
    symbol: reader.text(),
  })).filter(({ symbol }) => /3std|std\.\./.test(symbol));
  if (names.length === 0) return false;

  const imported = read(all.get(IMPORTS), (reader) => {
    const [from, field, kind] = [reader.text(), reader.text(), reader.byte()];
    if (kind !== 0) throw new Error(`it imports ${from}.${field}, which is not a function`);
    return reader.leb128();
  });
  const parameters = read(all.get(TYPES), (reader) => {
    const [, takes] = [reader.byte(), reader.sized(), reader.sized()];
    return takes.length;
  });
  const types = [...imported, ...read(all.get(FUNCTIONS), (reader) => reader.leb128())];
  const bodies = read(all.get(CODE), (reader) => reader.sized());
  const standIns = read(all.get(EXPORTS), (reader) => {
    const [name, , index] = [reader.text(), reader.byte(), reader.leb128()];
    return { name, index };
  }).filter(({ name }) => name.startsWith(PREFIX));

  for (const standIn of standIns) {
    const [symbol, type] = [symbolOf(standIn.name.slice(PREFIX.length)), types[standIn.index]];
    const operands = Array.from({ length: parameters[type] }, (_, index) => [LOCAL_GET, index]);
    const call = [0, ...operands.flat(), CALL, ...leb128(standIn.index)];
    for (const { index } of names.filter((name) => symbol.test(name.symbol))) {
      const body = bodies[index - imported.length];
      // Link-time optimisation may have given the function another signature.
      if (types[index] !== type || body.length <= call.length) continue;
      body.fill(NOP).fill(END, -1).set(call);
    }
  }
  return true;
}
