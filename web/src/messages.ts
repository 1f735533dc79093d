/** What the page and a worker say to each other. */

import type { Program } from "./program.js";

/** The one message that a worker gets. */
export interface Orders {
  program: Program;
  memory: WebAssembly.Memory;
  pageLimit: number;
  rank: number;
  size: number;
  cores: number;
  args: string[];
}

export type Stream = "stdout" | "stderr";

/** How a rank ended. */
export interface Ending {
  /** Completes the sentence "rank 2 …". Absent if it ended well. */
  failure?: string;
  /** The first error that one of its calls gave, and the other rank that was at fault for it. */
  error?: { text: string; culprit?: number };
}

/** `cost` counts against what a rank may have sent that the page has not read. */
export type Report =
  | { kind: "lines"; stream: Stream; lines: string[]; cost: number }
  | { kind: "progress" | "result"; bytes: Uint8Array; cost: number }
  | ({ kind: "end" } & Ending);
