/**
 * A worker's way into the memory that all share.
 *
 * A module from stable Rust can address only its own memory, and `Atomics` would cost a trip through
 * JavaScript for each word. So a second, tiny module has the shared memory as its own, and exports
 * single instructions for the first to import.
 */

import { leb128 } from "./binary.js";

export const PAGE = 1 << 16;

const [I32, I64] = [0x7f, 0x7e];
const ATOMIC = 0xfe;

/** Parameters, results and code. An access ends in the logarithm of its width, and an offset of 0. */
const INSTRUCTIONS: Record<string, [number[], number[], number[]]> = {
  load8: [[I32], [I32], [ATOMIC, 0x12, 0, 0]],
  load32: [[I32], [I32], [ATOMIC, 0x10, 2, 0]],
  load64: [[I32], [I64], [ATOMIC, 0x11, 3, 0]],
  store8: [[I32, I32], [], [ATOMIC, 0x19, 0, 0]],
  store32: [[I32, I32], [], [ATOMIC, 0x17, 2, 0]],
  store64: [[I32, I64], [], [ATOMIC, 0x18, 3, 0]],
  exchange8: [[I32, I32, I32], [I32], [ATOMIC, 0x4a, 0, 0]],
  exchange32: [[I32, I32, I32], [I32], [ATOMIC, 0x48, 2, 0]],
  exchange64: [[I32, I64, I64], [I64], [ATOMIC, 0x49, 3, 0]],
  notify: [[I32, I32], [I32], [ATOMIC, 0x00, 2, 0]],
  wait: [[I32, I32, I64], [I32], [ATOMIC, 0x01, 2, 0]],
  get: [[I32], [I64], [0x29, 3, 0]],
  put: [[I32, I64], [], [0x37, 3, 0]],
};

const sized = (bytes: number[]) => [...leb128(bytes.length), ...bytes];
const list = (items: number[][]) => [...leb128(items.length), ...items.flat()];
const name = (text: string) => sized([...new TextEncoder().encode(text)]);
const section = (id: number, items: number[][]) => [id, ...sized(list(items))];

function assemble(pageLimit: number): Uint8Array<ArrayBuffer> {
  const [FUNCTION, MEMORY, SHARED, LOCAL_GET, END] = [0x60, 2, 3, 0x20, 0x0b];
  const functions = Object.values(INSTRUCTIONS);
  const type = ([takes, gives]: number[][]) => [FUNCTION, ...sized(takes), ...sized(gives)];
  const body = ([takes, , code]: number[][]) =>
    sized([0, ...takes.flatMap((_, index) => [LOCAL_GET, index]), ...code, END]);
  return new Uint8Array([
    ...[0x00, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, functions.map(type)),
    ...section(2, [[...name("job"), ...name("memory"), MEMORY, SHARED, 0, ...leb128(pageLimit)]]),
    ...section(3, functions.map((_, index) => [index])),
    ...section(7, Object.keys(INSTRUCTIONS).map((key, index) => [...name(key), 0, index])),
    ...section(10, functions.map(body)),
  ]);
}

/** A memory's bytes, however it has grown. Wasm passes every number signed, hence the `>>> 0`. */
export class Bytes {
  #all = new Uint8Array(0);
  memory?: WebAssembly.Memory;

  constructor(memory?: WebAssembly.Memory) {
    this.memory = memory;
  }

  /** All of them, which come to at least `end`. */
  upTo(end: number): Uint8Array {
    if (this.#all.length < end) this.#all = new Uint8Array(this.memory!.buffer);
    return this.#all;
  }

  view(start: number, length: number): Uint8Array {
    const end = (start >>> 0) + (length >>> 0);
    return length ? this.upTo(end).subarray(start >>> 0, end) : new Uint8Array(0);
  }

  set(start: number, bytes: Uint8Array): void {
    if (bytes.length) this.upTo((start >>> 0) + bytes.length).set(bytes, start >>> 0);
  }
}

/** The imports that `crates/transport/src/platform/browser/imports.rs` has for memory. */
export function memoryImports(
  memory: WebAssembly.Memory,
  pageLimit: number,
  own: Bytes,
): WebAssembly.ModuleImports {
  const module = new WebAssembly.Module(assemble(pageLimit));
  const shared = new Bytes(memory);
  // Growing by nothing also brings this worker up to date with what the others have added.
  const pages = () => memory.grow(0);
  return {
    ...new WebAssembly.Instance(module, { job: { memory } }).exports,
    copy_in: (offset: number, from: number, bytes: number) =>
      shared.set(offset, own.view(from, bytes)),
    copy_out: (offset: number, to: number, bytes: number) =>
      own.set(to, shared.view(offset, bytes)),
    clear: (offset: number, bytes: number) => void shared.view(offset, bytes).fill(0),
    page_limit: () => pageLimit,
    reach(wanted: number): boolean {
      if (shared.upTo(wanted * PAGE).length >= wanted * PAGE) return true;
      try {
        memory.grow(Math.max(0, wanted - pages()));
      } catch {
        // It may have failed only because another worker has just grown it.
      }
      return pages() >= wanted;
    },
  };
}
