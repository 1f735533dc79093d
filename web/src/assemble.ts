/** Makes tiny wasm modules, each of whose functions applies one instruction to its parameters. */

import { leb128 } from "./binary.js";

export const [I32, I64] = [0x7f, 0x7e];

/** Parameters, results and code. */
export type Instruction = [number[], number[], number[]];

const sized = (bytes: number[]) => [...leb128(bytes.length), ...bytes];
const list = (items: number[][]) => [...leb128(items.length), ...items.flat()];
const name = (text: string) => sized([...new TextEncoder().encode(text)]);
const section = (id: number, items: number[][]) => [id, ...sized(list(items))];

const [FUNCTION, MEMORY, LOCAL_GET, END] = [0x60, 2, 0x20, 0x0b];
/** Limits that any memory of the kind meets. */
const [PRIVATE, SHARED] = [
  [0, 0],
  [3, 0, ...leb128(1 << 16)],
];

/** The functions, on `memories` in their order. `undefined` if the engine cannot compile them. */
export function assemble(
  instructions: Record<string, Instruction>,
  memories: WebAssembly.Memory[],
): WebAssembly.Exports | undefined {
  const functions = Object.values(instructions);
  const type = ([takes, gives]: Instruction) => [FUNCTION, ...sized(takes), ...sized(gives)];
  const body = ([takes, , code]: Instruction) =>
    sized([0, ...takes.flatMap((_, index) => [LOCAL_GET, index]), ...code, END]);
  const imported = ({ buffer }: WebAssembly.Memory, index: number) => {
    const limits = buffer instanceof ArrayBuffer ? PRIVATE : SHARED;
    return [...name("memories"), ...name(`${index}`), MEMORY, ...limits];
  };
  const bytes = new Uint8Array([
    ...[0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, functions.map(type)),
    ...section(2, memories.map(imported)),
    ...section(3, functions.map((_, index) => [index])),
    ...section(7, Object.keys(instructions).map((key, index) => [...name(key), 0, index])),
    ...section(10, functions.map(body)),
  ]);
  if (!WebAssembly.validate(bytes)) return undefined;
  const imports = { memories: Object.fromEntries(memories.entries()) };
  return new WebAssembly.Instance(new WebAssembly.Module(bytes), imports).exports;
}
