/**
 * A worker's way into the memory that all share.
 *
 * A module from stable Rust can address only its own memory, and `Atomics` would cost a trip through
 * JavaScript for each word. So a second, tiny module has the shared memory as its own, and exports
 * single instructions for the first to import.
 */

import { I32, I64, type Instruction, assemble } from "./assemble.js";

export const PAGE = 1 << 16;

const ATOMIC = 0xfe;
const MEMORY_COPY = [0xfc, 0x0a];

/** An access ends in the logarithm of its width, and an offset of 0. */
const ACCESSES: Record<string, Instruction> = {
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

/** Between memory 0, which is the shared one, and memory 1. */
const COPIES: Record<string, Instruction> = {
  inwards: [[I32, I32, I32], [], [...MEMORY_COPY, 0, 1]],
  outwards: [[I32, I32, I32], [], [...MEMORY_COPY, 1, 0]],
};

type Copies = Record<"inwards" | "outwards", (to: number, from: number, bytes: number) => void>;

/** A memory's bytes, however it has grown. Wasm passes every number signed, hence the `>>> 0`. */
export class Bytes {
  #all = new Uint8Array(0);
  memory?: WebAssembly.Memory;

  constructor(memory?: WebAssembly.Memory) {
    this.memory = memory;
  }

  /** All of them, which come to at least `end`. */
  #upTo(end: number): Uint8Array {
    if (this.#all.length < end) this.#all = new Uint8Array(this.memory!.buffer);
    return this.#all;
  }

  view(start: number, length: number): Uint8Array {
    const end = (start >>> 0) + (length >>> 0);
    return length ? this.#upTo(end).subarray(start >>> 0, end) : new Uint8Array(0);
  }

  set(start: number, bytes: Uint8Array): void {
    if (bytes.length) this.#upTo((start >>> 0) + bytes.length).set(bytes, start >>> 0);
  }
}

/** JavaScript copies shared bytes a word at a time, so it serves only where a module has one memory. */
function copiesBetween(shared: Bytes, own: Bytes): Copies {
  return (
    (assemble(COPIES, [shared.memory!, own.memory!]) as Copies | undefined) ?? {
      inwards: (to, from, bytes) => shared.set(to, own.view(from, bytes)),
      outwards: (to, from, bytes) => own.set(to, shared.view(from, bytes)),
    }
  );
}

/** The imports that `crates/transport/src/platform/browser/imports.rs` has for memory. */
export function memoryImports(
  memory: WebAssembly.Memory,
  pageLimit: number,
  own: Bytes,
): WebAssembly.ModuleImports {
  const shared = new Bytes(memory);
  // The rank's own memory is there only once its module has these imports.
  let copies: Copies | undefined;
  let reached = 0;
  // Growing by nothing also brings this worker up to date with what the others have added.
  const pages = () => (reached = memory.grow(0));
  return {
    ...assemble(ACCESSES, [memory]),
    copy_in: (offset: number, from: number, bytes: number) =>
      (copies ??= copiesBetween(shared, own)).inwards(offset, from, bytes),
    copy_out: (offset: number, to: number, bytes: number) =>
      (copies ??= copiesBetween(shared, own)).outwards(to, offset, bytes),
    clear: (offset: number, bytes: number) => void shared.view(offset, bytes).fill(0),
    page_limit: () => pageLimit,
    reach(wanted: number): boolean {
      if (reached >= wanted) return true;
      try {
        memory.grow(Math.max(0, wanted - pages()));
      } catch {
        // It may have failed only because another worker has just grown it.
      }
      return pages() >= wanted;
    },
  };
}
