/** Runs a Rust program that uses Rankwise as N ranks, each on a worker of its own. */

export { JobError } from "./cause.js";
export { start } from "./job.js";
export type { Job, Log, Options, Progress } from "./job.js";
export { load } from "./program.js";
export type { Program, Source } from "./program.js";
