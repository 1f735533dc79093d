// Jobs in Chromium and in Node's worker threads.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import * as rankwise from "rankwise";
import { blankPage, launch, native, serve, setting } from "./support.js";

globalThis.rankwise = rankwise;
const SITE = setting("SITE");

/** Runs a job to its end, here or in a page, and gives all that was seen of it. */
async function watch([source, { cancelAfter, ...options }]) {
  const seen = { logs: [], progress: [] };
  globalThis.programs ??= {};
  const program = (globalThis.programs[source] ??= await globalThis.rankwise.load(source));
  const job = globalThis.rankwise.start(program, {
    ...options,
    onLog: (log) => seen.logs.push(log),
    onProgress: (progress) => seen.progress.push(progress) === cancelAfter && job.cancel(),
  });
  try {
    seen.results = await job.done;
  } catch ({ name, message, rank, results }) {
    seen.error = { name, message, rank, results };
  }
  // Whatever comes after the end would show.
  if (cancelAfter) await new Promise((resolve) => setTimeout(resolve, 100));
  return seen;
}

function lines({ logs, error }) {
  assert.equal(error, undefined);
  return logs.map(({ text }) => text).sort();
}

/** `run` takes a program's name, and `start`'s options. */
function jobs(run, sizes) {
  const scene = (ranks, ...args) => run("scenes", { ranks, args });

  for (const ranks of sizes) {
    test(`conformance on ${ranks}, with the native build's hash`, async () => {
      const found = lines(await run("conformance", { ranks }));
      assert.equal(found.length, ranks);
      assert.deepEqual(found, native("CONFORMANCE", ranks).sort());
    });

    test(`every kernel on ${ranks} has the native build's bits`, async () => {
      const found = lines(await run("conformance", { ranks, args: ["bits"] }));
      assert.ok(found.length > 80 * ranks);
      assert.deepEqual(found, native("CONFORMANCE", ranks, "bits").sort());
    });
  }

  test("arguments go in, and lines, progress and results come out", async () => {
    const { logs, progress, results } = await scene(3, "echo", "two words", "", 7, "é");
    assert.deepEqual(results, Array(3).fill(["scenes", "echo", "two words", "", "7", "é"]));
    for (const rank of [0, 1, 2]) {
      const own = logs.filter((log) => log.rank === rank).map((log) => `${log.stream} ${log.text}`);
      const due = [`stdout rank ${rank} of 3`, "stdout <b>é</b>", "stderr aside", "stdout thé"];
      assert.deepEqual(own, [...due, "stderr    echo", "stdout logged", "stdout unfinished"]);
      assert.deepEqual(progress.filter((news) => news.rank === rank), [{ rank, value: rank }]);
    }
  });

  for (const [how, text] of Object.entries({
    panic: /^rank 1 panicked at \S*scenes.rs:\d+: boom <i>/,
    trap: /^rank 1 trapped: unreachable/,
    overflow: /^rank 1 trapped: (memory access out of bounds|Maximum call stack)/,
    exit: /^rank 1 exited with status 3/,
    return: /^rank 1 finished after call 1/,
    // Its world is dropped before its error is known.
    error: /^rank 1 (finished after call 1|returned an error: bad input)/,
  })) {
    test(`a rank's ${how} is RankFailed in the others, and the job's first cause`, async () => {
      const { error } = await scene(3, "fail", how, 1);
      assert.deepEqual([error.name, error.rank], ["JobError", 1]);
      assert.match(error.message, how === "error" ? /^rank 1 returned an error: bad input$/ : text);
      for (const [kind, culprit, message] of [error.results[0], error.results[2]]) {
        assert.deepEqual([kind, culprit], ["RankFailed", 1]);
        assert.match(message, text);
      }
    });
  }

  test("ranks that never heed a failure are ended", async () => {
    const { error, logs } = await scene(2, "fail", "unheeded", 0);
    assert.match(error.message, /^rank 0 panicked at .*boom/);
    assert.deepEqual(logs, [{ rank: 0, stream: "stderr", text: error.message.slice(7) }]);
  });

  for (const [ranks, name, text] of [
    [2, "panic-first", /^rank \d panicked at .*before init/],
    [3, "mismatch", /^ranks disagree in call 1, all_reduce: shape\n.*i32\[3\].*\n.*rank 2.*i32\[4\]/],
    [3, "deadlock", /^deadlock: ranks wait for each other/],
    [2, "timeout", /^rank 0 waited \S+ for rank 1 in call 1, barrier/],
    [1, "threads", /a rank in a browser cannot start 2 threads/],
    [1, "twice", /has already joined this job once/],
  ]) {
    test(`${name} is an error that names its cause`, async () => {
      assert.match((await scene(ranks, name)).error.message, text);
    });
  }

  test("a program that rejects its arguments shows why", async () => {
    const { logs, error } = await run("conformance", { ranks: 1, args: ["--colour"] });
    assert.match(logs[0].text, /unexpected argument '--colour'/);
    assert.equal(error.message, "rank 0 exited with status 2");
  });

  test("with keepGoing the survivors recover, and the job has still failed", async () => {
    const { logs, error } = await run("conformance", { ranks: 4, args: ["panic", 2], keepGoing: true });
    const reports = logs.filter((log) => log.stream === "stdout").map((log) => JSON.parse(log.text));
    const members = reports.filter(({ event }) => event === "recovered").map((r) => r.members);
    assert.deepEqual(members, Array(3).fill([0, 1, 3]));
    assert.match(error.message, /^rank 2 panicked at .*as staged/);
  });

  test("cancel rejects the promise, and nothing is reported afterwards", async () => {
    const { error, progress } = await run("scenes", { ranks: 2, args: ["forever"], cancelAfter: 5 });
    assert.deepEqual([error.name, progress.length], ["AbortError", 5]);
  });

  test("a flood of progress arrives whole and in order", async () => {
    const { progress } = await scene(1, "flood", 3000);
    assert.deepEqual(progress.map(({ value }) => value), [...Array(3000).keys()]);
  });

  test("the standard library's clocks and sleep work", async () => {
    const [[times, date]] = (await scene(1, "clocks")).results;
    assert.ok(times.every((seconds) => seconds > 0.055 && seconds < 20), `${times}`);
    assert.ok(Math.abs(date - Date.now() / 1000) < 20);
  });

  test("a message outlives its sender, unless the shared memory cannot hold it", async () => {
    assert.equal((await scene(2, "post", 70)).error, undefined);
    const { error } = await run("scenes", { ranks: 2, args: ["post", 70], sharedMiB: 64 });
    assert.match(error.message, /the workers cannot share more; `sharedMiB` is 64/);
  });

  // If they moved only at each look for a deadlock, this would take minutes.
  test("non-blocking calls move while their rank waits in another", { timeout: 40_000 }, async () => {
    assert.equal((await scene(3, "overlap")).error, undefined);
  });

  test("the memory of groups and queues is used again", async () => {
    assert.equal((await run("scenes", { ranks: 3, args: ["churn"], sharedMiB: 96 })).error, undefined);
  });
}

describe("in Chromium", () => {
  let server, browser, page;
  before(async () => {
    [server, browser] = await Promise.all([serve(SITE), launch()]);
    page = await blankPage(browser, server.url);
  });
  after(() => Promise.all([server?.close(), browser?.close()]));
  jobs((name, options) => page.evaluate(watch, [`${name}.wasm`, options]), [1, 2, 3, 8]);
});

describe("in Node", () => {
  jobs((name, options) => watch([`${SITE}/${name}.wasm`, options]), [5]);

  test("more ranks than one round of an opening takes natively", async () => {
    const found = lines(await watch([`${SITE}/conformance.wasm`, { ranks: 19, args: ["bits"] }]));
    assert.deepEqual(found, native("CONFORMANCE", 19, "bits").sort());
  });
});
