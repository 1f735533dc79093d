/** Why a job failed. The first rank to end is often a victim, so its blame is followed. */

import type { Ending } from "./messages.js";

/** What a job's promise is rejected with when a rank fails. The message is the first cause. */
export class JobError extends Error {
  override name = "JobError";

  constructor(
    message: string,
    /** The rank at fault. */
    readonly rank: number,
    /** The results that ranks had given by then. */
    readonly results: unknown[],
  ) {
    super(message);
  }
}

/** `endings` are in the order in which they came. `undefined` if none is a failure. */
export function firstCause(endings: Map<number, Ending>, results: unknown[]): JobError | undefined {
  const hasFailed = (rank: number) => endings.get(rank)?.failure !== undefined;
  const blamedBy = (rank: number) => endings.get(rank)?.error?.culprit;
  const chain: number[] = [];
  let next = [...endings.keys()].find(hasFailed);
  for (; next !== undefined && !chain.includes(next); next = blamedBy(next)) chain.push(next);
  // Ranks that blame each other are equally at fault, and the verdict must not hang on their speed.
  if (next !== undefined) chain.push(Math.min(...chain.splice(chain.indexOf(next))));

  const rank = chain.findLast(hasFailed);
  if (rank === undefined) return undefined;
  const { failure = "", error } = endings.get(rank)!;
  if (error && (failure.includes(error.text.split("\n")[0]) || failure.startsWith("exited"))) {
    // It only passed on an error, which names a rank that returned early or differed.
    return new JobError(error.text, chain.at(-1)!, results);
  }
  return new JobError(`rank ${rank} ${failure}`, rank, results);
}
