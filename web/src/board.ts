/**
 * The package's own pages, at the start of the shared memory: for each rank, how it has ended, and
 * how much it has sent that the page has yet to read.
 */

import { PAGE } from "./shared.js";

const SLOT_BYTES = 4096;
const [STATE, UNREAD, TEXT] = [0, 1, 2];
/** Otherwise the state is one more than the length of the text that says how the rank failed. */
const RUNNING = 0;
/** A rank waits while it has this many reports unread, a long one counting as several. */
const MOST_UNREAD = 256;

export function costOf(bytes: number): number {
  return 1 + Math.floor(bytes / (16 << 10));
}

export class Board {
  readonly #slots: Int32Array[];

  static pages(size: number): number {
    return Math.ceil((size * SLOT_BYTES) / PAGE);
  }

  constructor(memory: WebAssembly.Memory, size: number) {
    const slot = (rank: number) => new Int32Array(memory.buffer, rank * SLOT_BYTES, SLOT_BYTES / 4);
    this.#slots = Array.from({ length: size }, (_, rank) => slot(rank));
  }

  #text(rank: number): Uint8Array {
    const { buffer, byteOffset, byteLength } = this.#slots[rank].subarray(TEXT);
    return new Uint8Array(buffer, byteOffset, byteLength);
  }

  hasEnded(rank: number): boolean {
    return Atomics.load(this.#slots[rank], STATE) !== RUNNING;
  }

  /** How `rank` failed: empty if it did not, and `undefined` while it runs. */
  ending(rank: number): Uint8Array | undefined {
    const state = Atomics.load(this.#slots[rank], STATE);
    return state === RUNNING ? undefined : this.#text(rank).subarray(0, state - 1);
  }

  /** Only the first call counts. A rank that still runs stops at its next wait or report. */
  end(rank: number, failure = ""): void {
    if (this.hasEnded(rank)) return;
    const text = new TextEncoder().encode(failure).subarray(0, this.#text(rank).length);
    this.#text(rank).set(text);
    Atomics.store(this.#slots[rank], STATE, text.length + 1);
    Atomics.notify(this.#slots[rank], STATE);
    this.settle(rank, Atomics.load(this.#slots[rank], UNREAD));
  }

  /** Sleeps, unless the rank is ended meanwhile. */
  sleep(rank: number, milliseconds: number): void {
    Atomics.wait(this.#slots[rank], STATE, RUNNING, milliseconds);
  }

  /** Counts a report that `rank` is about to send, once the page has caught up. */
  charge(rank: number, cost: number): void {
    const slot = this.#slots[rank];
    for (let unread; (unread = Atomics.load(slot, UNREAD)) > MOST_UNREAD; ) {
      Atomics.wait(slot, UNREAD, unread);
    }
    Atomics.add(slot, UNREAD, cost);
  }

  /** Notes that the page has read a report. */
  settle(rank: number, cost: number): void {
    Atomics.sub(this.#slots[rank], UNREAD, cost);
    Atomics.notify(this.#slots[rank], UNREAD);
  }
}
