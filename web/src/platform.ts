/** All that differs between a browser and Node. */

import type { Orders, Report } from "./messages.js";

/** `undefined` in a browser. Unlike an `import`, this is nothing that a bundler tries to follow. */
const builtin = globalThis.process?.getBuiltinModule;
const nodeThreads = () => builtin?.("node:worker_threads");

export function cores(): number {
  return builtin?.("node:os").availableParallelism() ?? navigator.hardwareConcurrency;
}

/** Throws unless workers can share memory here. */
export function requireSharedMemory(): void {
  if (globalThis.crossOriginIsolated !== false) return;
  throw new Error(
    "Rankwise needs a page that is cross-origin isolated. Serve it from localhost or over HTTPS, " +
      "with the headers `Cross-Origin-Opener-Policy: same-origin` and " +
      "`Cross-Origin-Embedder-Policy: require-corp`. `rankwise serve FOLDER` does that.",
  );
}

/** A string is relative to the page, and in Node to the working directory. */
export function locate(name: string | URL): URL {
  if (name instanceof URL || /^(https?|file|data|blob):/i.test(name)) return new URL(name);
  const base = globalThis.document?.baseURI ?? globalThis.location?.href;
  return base ? new URL(name, base) : builtin("node:url").pathToFileURL(name);
}

export async function download(url: URL): Promise<Response> {
  const files = url.protocol === "file:" ? builtin?.("node:fs/promises") : undefined;
  return files ? new Response(await files.readFile(url)) : fetch(url);
}

let workerUrl: string | undefined;

/** Starts a worker that runs `source`, and gives the function that ends it. */
export function spawn(
  source: string,
  orders: Orders,
  onReport: (report: Report) => void,
  onCrash: (why: string) => void,
): () => void {
  const [name, threads] = [`rank ${orders.rank}`, nodeThreads()];
  let worker;
  if (threads && !globalThis.Worker) {
    // Flags such as `--input-type` are about the main script, and would break this one.
    worker = new threads.Worker(source, { eval: true, execArgv: [], name });
    worker.on("message", onReport).on("error", (error) => onCrash(error.message));
  } else {
    workerUrl ??= URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    worker = new Worker(workerUrl, { name });
    worker.onmessage = (event) => onReport(event.data);
    worker.onerror = (event) => onCrash(event.message ?? "does the page allow `worker-src blob:`?");
  }
  worker.postMessage(orders);
  return () => void worker.terminate();
}

export type Send = (report: Report, transfer?: ArrayBuffer[]) => void;

/** In a worker, has `run` carry out the orders when they come. */
export function awaitOrders(run: (orders: Orders, send: Send) => Promise<void>): void {
  const port = (nodeThreads()?.parentPort ?? globalThis) as unknown as MessagePort;
  const send: Send = (report, transfer = []) => port.postMessage(report, transfer);
  const giveUp = (why: unknown) => send({ kind: "end", failure: `could not run: ${why}` });
  port.onmessage = (event) => run(event.data, send).catch(giveUp);
  port.onmessageerror = () => giveUp("its worker was refused the module or the shared memory");
}
