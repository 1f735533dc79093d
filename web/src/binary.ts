/** The integers of wasm modules, which Rankwise's values use for their lengths too. */

export function leb128(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...leb128(value >>> 7)];
}

// A byte order mark at the start of a string is one of its characters.
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function utf8(bytes: Uint8Array): string {
  return decoder.decode(bytes);
}

/** Reads bytes from the front. What it gives are views, not copies. */
export class Reader {
  readonly #bytes: Uint8Array;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  /** The next byte, which stays there. `undefined` at the end. */
  peek(): number | undefined {
    return this.#bytes[this.#at];
  }

  byte(): number {
    return this.#bytes[this.#advance(1)];
  }

  take(length: number): Uint8Array {
    return this.#bytes.subarray(this.#advance(length), this.#at);
  }

  leb128(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 0x80) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
  }

  /** A length, and then that many bytes. */
  sized(): Uint8Array {
    return this.take(this.leb128());
  }

  text(): string {
    return utf8(this.sized());
  }

  /** A count, and then that many items. */
  list<T>(item: () => T): T[] {
    const items = [];
    for (let left = this.leb128(); left > 0; left--) items.push(item());
    return items;
  }

  #advance(length: number): number {
    if (this.#at + length > this.#bytes.length) throw new RangeError("it is cut short");
    return (this.#at += length) - length;
  }
}
