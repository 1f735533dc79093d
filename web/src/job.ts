/** Starting a job's workers, passing on what they report, and ending them. */

import { Board } from "./board.js";
import { firstCause } from "./cause.js";
import type { Ending, Report, Stream } from "./messages.js";
import { cores, requireSharedMemory, spawn } from "./platform.js";
import { load, type Program, type Source } from "./program.js";
import { PAGE } from "./shared.js";
import { decode } from "./value.js";

/** `worker.ts`, which `build.js` puts here. */
declare const WORKER_SOURCE: string;

/** Each worker has a mirror of every rank's seat, so address space grows with the square. */
const MAX_RANKS = 64;
/** After a failure, the others have this long to see their error and end by themselves. */
const GRACE_MILLISECONDS = 1000;

/** A line that a rank has printed, without its newline. */
export interface Log {
  rank: number;
  stream: Stream;
  text: string;
}

/** A value that a rank has given to `page::progress`. */
export interface Progress<P> {
  rank: number;
  value: P;
}

export interface Options<P = unknown> {
  /** From 1 to 64. By default one for each core. */
  ranks?: number;
  /** What `page::args` gives after the program's name. */
  args?: readonly (string | number)[];
  /** By default lines go to the console. */
  onLog?: (log: Log) => void;
  onProgress?: (progress: Progress<P>) => void;
  /** Lets the other ranks run on when one fails, as they must to recover. */
  keepGoing?: boolean;
  /** The most memory that the ranks may share, up to 4,095. By default 2,048. */
  sharedMiB?: number;
}

export interface Job<R = unknown> {
  /** Each rank's `page::result`, once all have ended. A `JobError` if any of them failed. */
  readonly done: Promise<(R | undefined)[]>;
  /** Ends the ranks and their reports, and rejects `done` with an `AbortError`. */
  cancel(): void;
}

/** Takes a string too, which is what a form gives. */
function whole(name: string, given: number | string, most: number): number {
  const value = Number(given);
  if (Number.isInteger(value) && value >= 1 && value <= most) return value;
  const found = typeof given === "string" ? `"${given}"` : given;
  throw new RangeError(`${name} must be a whole number from 1 to ${most}, not ${found}`);
}

function wordsOf(args: Options["args"] = []): string[] {
  if (!Array.isArray(args)) throw new TypeError("args must be an array, with one item for each word");
  const words = args.map(String);
  if (words.some((word) => word.includes("\0"))) throw new RangeError("args cannot contain \\0");
  return words;
}

function logToConsole({ rank, stream, text }: Log): void {
  console[stream === "stdout" ? "log" : "error"]("[%d] %s", rank, text);
}

class Supervisor<R, P> {
  readonly #options: Options<P>;
  readonly #resolve: (results: (R | undefined)[]) => void;
  readonly #reject: (reason: unknown) => void;
  /** For each rank that has been started, what ends it. */
  readonly #stops: (() => void)[] = [];
  readonly #endings = new Map<number, Ending>();
  #results: (R | undefined)[] = [];
  #grace?: ReturnType<typeof setTimeout>;
  #isOver = false;

  constructor(
    options: Options<P>,
    resolve: (results: (R | undefined)[]) => void,
    reject: (reason: unknown) => void,
  ) {
    [this.#options, this.#resolve, this.#reject] = [options, resolve, reject];
  }

  async launch(source: Source | Program): Promise<void> {
    const { ranks = Math.min(cores(), MAX_RANKS), sharedMiB = 2048 } = this.#options;
    const [size, args] = [whole("ranks", ranks, MAX_RANKS), wordsOf(this.#options.args)];
    const pageLimit = whole("sharedMiB", sharedMiB, 4095) * ((1 << 20) / PAGE);
    requireSharedMemory();
    const program = Object.hasOwn(Object(source), "module")
      ? (source as Program)
      : await load(source as Source);
    if (this.#isOver) return;

    const initial = Board.pages(size) + 1;
    const memory = new WebAssembly.Memory({ initial, maximum: pageLimit, shared: true });
    const board = new Board(memory, size);
    this.#results = Array.from({ length: size });
    for (let rank = 0; rank < size; rank++) {
      const orders = { program, memory, pageLimit, rank, size, cores: cores(), args };
      const hear = (report: Report) => this.#hear(rank, report, board);
      const crash = (why: string) => hear({ kind: "end", failure: `lost its worker: ${why}` });
      const terminate = spawn(WORKER_SOURCE, orders, hear, crash);
      this.#stops.push(() => {
        board.end(rank, "was stopped by the page");
        terminate();
      });
    }
  }

  #hear(rank: number, report: Report, board: Board): void {
    if (this.#isOver) return;
    if (report.kind === "end") {
      // A worker that never ran cannot tell the others itself.
      board.end(rank, report.failure);
      return this.#noteEnd(rank, report);
    }
    const { onLog = logToConsole, onProgress } = this.#options;
    try {
      if (report.kind === "lines") {
        for (const text of report.lines) {
          if (!this.#isOver) onLog({ rank, stream: report.stream, text });
        }
      } else if (report.kind === "progress") {
        onProgress?.({ rank, value: decode(report.bytes) as P });
      } else {
        this.#results[rank] = decode(report.bytes) as R;
      }
      board.settle(rank, report.cost);
    } catch (error) {
      this.abort(error);
    }
  }

  #noteEnd(rank: number, ending: Ending): void {
    this.#endings.set(rank, ending);
    if (this.#endings.size === this.#results.length) {
      this.#conclude();
    } else if (ending.failure !== undefined && !this.#options.keepGoing) {
      this.#grace ??= setTimeout(() => this.#conclude(), GRACE_MILLISECONDS);
    }
  }

  #conclude(): void {
    const cause = firstCause(this.#endings, this.#results);
    if (cause) return this.abort(cause);
    this.#stop();
    this.#resolve(this.#results);
  }

  abort(reason: unknown): void {
    this.#stop();
    this.#reject(reason);
  }

  #stop(): void {
    this.#isOver = true;
    clearTimeout(this.#grace);
    this.#stops.splice(0).forEach((stop) => stop());
  }
}

/** Starts a module's `main` on each of a number of workers. Every error comes through `done`. */
export function start<R = unknown, P = unknown>(
  source: Source | Program,
  options: Options<P> = {},
): Job<R> {
  let supervisor: Supervisor<R, P>;
  const done = new Promise<(R | undefined)[]>((resolve, reject) => {
    supervisor = new Supervisor(options, resolve, reject);
    supervisor.launch(source).catch((error: unknown) => supervisor.abort(error));
  });
  return {
    done,
    cancel(): void {
      // Whoever cancels need not wait to be told so.
      done.catch(() => {});
      supervisor.abort(new DOMException("the job was cancelled", "AbortError"));
    },
  };
}
