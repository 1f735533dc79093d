/**
 * One entry in `cargo xtask bench --browser`: `contender rankwise|postMessage RANKS`. It speaks the
 * lines of `crates/cli/src/bench/serve.rs`, and times each case in a Chromium of its own.
 */

import { createInterface } from "node:readline";
import type * as Rankwise from "rankwise";
import { blankPage, launch, serve, setting } from "../tests/support.js";

interface Request {
  collective: string;
  bytes: number;
  seconds: number;
  ranks: number;
}

/** As `Timing` in `crates/cli/src/bench/method.rs`. */
interface Timing {
  seconds: number;
  calls: number;
}

declare const rankwise: typeof Rankwise;

/** Runs in the page. Keeping the program keeps the code that the browser has optimised. */
async function timeRankwise({ collective, bytes, seconds, ranks }: Request): Promise<Timing> {
  const kept = globalThis as { program?: Rankwise.Program };
  kept.program ??= await rankwise.load("timer.wasm");
  const args = [collective, bytes, seconds];
  return (await rankwise.start<Timing>(kept.program, { ranks, args }).done)[0]!;
}

/**
 * Runs in the page. Two workers on a direct port pass a number, or a cloned array, to and fro. A
 * broadcast is set against one message, and any other call against a round trip.
 */
async function timePostMessage(request: Request): Promise<Timing> {
  const player = ({ data, ports: [port] }: MessageEvent<Request & { leads: boolean }>) => {
    const ball = data.bytes <= 8 ? 1.5 : new Float64Array(data.bytes / 8).fill(1.5);
    if (!data.leads) return void (port.onmessage = () => port.postMessage(ball));
    const rally = (seconds: number) =>
      new Promise<Timing>((resolve) => {
        let calls = 0;
        const start = performance.now();
        port.onmessage = () => {
          const spent = (performance.now() - start) / 1e3;
          calls += data.collective === "broadcast" ? 2 : 1;
          if (spent < seconds) port.postMessage(ball);
          else resolve({ seconds: spent / calls, calls });
        };
        port.postMessage(ball);
      });
    void rally(data.seconds / 4).then(async () => postMessage(await rally(data.seconds)));
  };
  const source = URL.createObjectURL(new Blob([`onmessage = ${player}`]));
  const { port1, port2 } = new MessageChannel();
  const workers = [port1, port2].map((port) => {
    const worker = new Worker(source);
    worker.postMessage({ ...request, leads: port === port1 }, [port]);
    return worker;
  });
  const { data } = await new Promise<MessageEvent>((resolve) => (workers[0].onmessage = resolve));
  workers.forEach((worker) => worker.terminate());
  return data;
}

const [time, ranks] = [process.argv[2] === "rankwise" ? timeRankwise : timePostMessage, +process.argv[3]];
const [server, browser] = await Promise.all([serve(setting("SITE")), launch()]);
try {
  const page = await blankPage(browser, server.url);
  // Chromium is busy for a while after it has started.
  await page.waitForTimeout(1000);
  console.log(`ready ${ranks} Chromium ${browser.version()}`);
  for await (const line of createInterface(process.stdin)) {
    const [collective, bytes, seconds] = line.split(" ");
    const request = { collective, bytes: +bytes, seconds: +seconds, ranks };
    // The first run has the browser compile what is hot, on the cores that the ranks need.
    await page.evaluate(time, request);
    const timing: Timing = await page.evaluate(time, request);
    console.log(`timed ${timing.seconds} ${timing.calls}`);
  }
} finally {
  server.close();
  await browser.close();
}
