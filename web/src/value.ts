/** Reads the serde values that ranks send, in the format of `crates/rankwise/src/value/format.rs`. */

import { Reader } from "./binary.js";

const [END, UNIT, NONE, SOME, FALSE, TRUE] = [0, 1, 2, 3, 4, 5];
const [CHAR, STR, BYTES, LIST, MAP, PACKED] = [6, 7, 8, 9, 10, 11];
const [U32, U64, I128] = [0x22, 0x23, 0x14];

type Numbers = ArrayLike<number | bigint>;

/** By a number's tag, whose low four bits are the logarithm of its width. */
const ARRAYS: Record<number, new (buffer: ArrayBuffer) => Numbers> = {
  0x10: Int8Array,
  0x11: Int16Array,
  0x12: Int32Array,
  0x13: BigInt64Array,
  0x20: Uint8Array,
  0x21: Uint16Array,
  0x22: Uint32Array,
  0x23: BigUint64Array,
  0x32: Float32Array,
  0x33: Float64Array,
};

function numbers(reader: Reader, tag: number, count: number): Numbers {
  const { buffer } = reader.take(count * 2 ** (tag & 0xf)).slice();
  if (tag in ARRAYS) return new ARRAYS[tag](buffer);
  const halves = new BigUint64Array(buffer);
  return Array.from({ length: count }, (_, index) => {
    const bits = halves[2 * index] | (halves[2 * index + 1] << 64n);
    return tag === I128 ? BigInt.asIntN(128, bits) : bits;
  });
}

/** Serde makes every `usize` 64 bits wide, so a `bigint` is kept only where a number would round. */
function scalar(reader: Reader, tag: number): number | bigint {
  const exact = numbers(reader, tag, 1)[0];
  return Number.isSafeInteger(Number(exact)) ? Number(exact) : exact;
}

function items<T>(reader: Reader, item: () => T): T[] {
  const found = [];
  // The length is only a hint.
  for (reader.leb128(); reader.peek() !== END; ) found.push(item());
  reader.byte();
  return found;
}

function value(reader: Reader): unknown {
  const tag = reader.byte();
  switch (tag) {
    case UNIT:
    case NONE:
      return null;
    case SOME:
      return value(reader);
    case FALSE:
    case TRUE:
      return tag === TRUE;
    case CHAR:
      return String.fromCodePoint(Number(scalar(reader, U32)));
    case STR:
      return reader.text();
    case BYTES:
      return reader.sized().slice();
    case LIST:
      return items(reader, () => value(reader));
    case MAP: {
      const entries = items(reader, () => [value(reader), value(reader)] as const);
      const isRecord = entries.every(([key]) => typeof key === "string");
      return isRecord ? Object.fromEntries(entries) : new Map(entries);
    }
    case PACKED:
      return numbers(reader, reader.byte(), Number(scalar(reader, U64)));
    default:
      return scalar(reader, tag);
  }
}

export function decode(bytes: Uint8Array): unknown {
  return value(new Reader(bytes));
}
