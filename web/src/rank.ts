/** One rank's life in its worker: its imports, its `main`, and the news of how it ended. */

import { utf8 } from "./binary.js";
import { Board, costOf } from "./board.js";
import type { Ending, Orders, Stream } from "./messages.js";
import type { Send } from "./platform.js";
import { IMPORTS, PREPARE } from "./program.js";
import { Bytes, memoryImports } from "./shared.js";

/** As `Channel` in `crates/rankwise/src/page/mod.rs`. */
const CHANNELS = ["progress", "result"] as const;

/** Thrown through the program's frames to end it. */
class Exit {
  constructor(readonly status: number) {}
}

class Rank {
  readonly #orders: Orders;
  readonly #send: Send;
  readonly #board: Board;
  readonly #own = new Bytes();
  /** What has been printed since the last newline. */
  readonly #unfinished = { stdout: "", stderr: "" };
  /** What the program has said of a panic, or of the error that `main` returns. */
  #foretold?: string;
  #error?: Ending["error"];

  constructor(orders: Orders, send: Send) {
    [this.#orders, this.#send] = [orders, send];
    this.#board = new Board(orders.memory, orders.size);
  }

  /** A browser lets a busy worker run on for seconds after `terminate`. */
  #stopIfEnded(): void {
    if (this.#board.hasEnded(this.#orders.rank)) throw new Exit(1);
  }

  #charge(bytes: number): number {
    this.#board.charge(this.#orders.rank, costOf(bytes));
    return costOf(bytes);
  }

  #print(stream: Stream, text: string): void {
    const lines = text.split("\n");
    lines[0] = this.#unfinished[stream] + lines[0];
    this.#unfinished[stream] = lines.pop()!;
    if (lines.length) this.#send({ kind: "lines", stream, lines, cost: this.#charge(text.length) });
  }

  /** What `crates/transport/src/platform/browser/imports.rs` and `crates/rankwise/src/page` use. */
  #imports(): WebAssembly.ModuleImports {
    const { program, memory, pageLimit, rank, size, cores, args } = this.#orders;
    const text = (start: number, bytes: number) => utf8(this.#own.view(start, bytes));
    const give = (bytes: Uint8Array | undefined, to: number, room: number) => {
      if (bytes) this.#own.set(to, bytes.subarray(0, room));
      return bytes?.length ?? -1;
    };
    const decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
    const words = new TextEncoder().encode([program.name, ...args, ""].join("\0"));
    return {
      ...memoryImports(memory, pageLimit, this.#own),
      first_page: () => Board.pages(size),
      rank: () => rank,
      size: () => size,
      cores: () => cores,
      arguments: (to: number, room: number) => give(words, to, room),
      ending: (peer: number, to: number, room: number) => give(this.#board.ending(peer), to, room),
      unix_milliseconds: () => Date.now(),
      milliseconds: () => {
        this.#stopIfEnded();
        return performance.now();
      },
      sleep: (milliseconds: number) => {
        this.#board.sleep(rank, milliseconds);
        this.#stopIfEnded();
      },
      post_text: (descriptor: number, start: number, bytes: number) => {
        this.#stopIfEnded();
        const stream = descriptor === 1 ? "stdout" : "stderr";
        // A write can end in the middle of a character.
        this.#print(stream, decoders[stream].decode(this.#own.view(start, bytes), { stream: true }));
      },
      post_value: (channel: number, start: number, length: number) => {
        this.#stopIfEnded();
        const [cost, bytes] = [this.#charge(length), this.#own.view(start, length).slice()];
        this.#send({ kind: CHANNELS[channel], bytes, cost }, [bytes.buffer]);
      },
      note_failure: (start: number, bytes: number) => {
        this.#foretold = text(start, bytes);
      },
      note_error: (start: number, bytes: number, blamed: number) => {
        const culprit = blamed < 0 || blamed === rank ? undefined : blamed;
        this.#error ??= { text: text(start, bytes), culprit };
      },
      exit: (status: number) => {
        throw new Exit(status);
      },
    };
  }

  /** Gives the exit status. */
  async #main(): Promise<number> {
    const { module, scripts } = this.#orders.program;
    const imports: WebAssembly.Imports = { [IMPORTS]: this.#imports() };
    for (const [name, address] of Object.entries(scripts)) imports[name] = await import(address);
    const { exports } = await WebAssembly.instantiate(module, imports);
    this.#own.memory = exports.memory as WebAssembly.Memory;
    const call = (target: unknown, ...args: unknown[]) => (target as Function | undefined)?.(...args);

    // What wasm-bindgen's own entry point would do. Its start function runs `main`.
    Object.values(imports).forEach((script) => call(script.__wbg_set_wasm, exports));
    call(exports[PREPARE]);
    if (exports.__wbindgen_start) return call(exports.__wbindgen_start) ?? (this.#foretold ? 1 : 0);
    return call(exports.main, 0, 0);
  }

  #failureOf(thrown: unknown): string | undefined {
    if (thrown instanceof Exit) {
      return thrown.status ? (this.#foretold ?? `exited with status ${thrown.status}`) : undefined;
    }
    // A panic ends in a trap, since nothing unwinds on this target.
    if (this.#foretold) return this.#foretold;
    const error = thrown instanceof Error ? thrown : new Error(String(thrown));
    this.#print("stderr", `${error.stack ?? error}\n`);
    const trapped = error instanceof WebAssembly.RuntimeError || error instanceof RangeError;
    return trapped ? `trapped: ${error.message}` : `threw ${error}`;
  }

  async run(): Promise<void> {
    const outcome = await this.#main().then(
      (status) => new Exit(status),
      (thrown: unknown) => thrown,
    );
    const failure = this.#failureOf(outcome);
    for (const stream of ["stdout", "stderr"] as const) {
      if (this.#unfinished[stream]) this.#print(stream, "\n");
    }
    // The page hears first, so that it has the cause before any of its effects.
    this.#send({ kind: "end", failure, error: this.#error });
    this.#board.end(this.#orders.rank, failure);
  }
}

export async function runRank(orders: Orders, send: Send): Promise<void> {
  await new Rank(orders, send).run();
}
