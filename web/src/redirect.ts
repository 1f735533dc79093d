/**
 * Makes `println!` and the clocks work, which Rust's standard library leaves dead on this target.
 *
 * The crate exports a stand-in for each such function, named `rankwise:` and that function's path.
 * The module's table of names shows where the function is, and its body is overwritten with a call
 * to the stand-in. Nothing moves, so offsets in debugging information stay true.
 */

import { Reader, leb128, utf8 } from "./binary.js";
import { keyOf } from "./symbol.js";

const PREFIX = "rankwise:";
const [CUSTOM, TYPES, IMPORTS, FUNCTIONS, EXPORTS, CODE] = [0, 1, 2, 3, 7, 10];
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

/** Changes the module in place. False if it has no names to go by. */
export function redirect(module: Uint8Array): boolean {
  const all = sections(new Reader(module.subarray(8)), true);
  const read = <T>(section: Reader | undefined, item: (reader: Reader) => T) =>
    section?.list(() => item(section)) ?? [];
  const table = all.get("name");
  const names = read(table && sections(table, false).get(FUNCTION_NAMES), (reader) => ({
    index: reader.leb128(),
    key: keyOf(reader.text()),
  })).filter(({ key }) => key !== undefined);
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
    const [key, type] = [keyOf(standIn.name.slice(PREFIX.length)), types[standIn.index]];
    const operands = Array.from({ length: parameters[type] }, (_, index) => [LOCAL_GET, index]);
    const call = [0, ...operands.flat(), CALL, ...leb128(standIn.index)];
    for (const { index } of names.filter((name) => name.key === key)) {
      const body = bodies[index - imported.length];
      // Link-time optimisation may have given the function another signature.
      if (types[index] !== type || body.length <= call.length) continue;
      body.fill(NOP).fill(END, -1).set(call);
    }
  }
  return true;
}
