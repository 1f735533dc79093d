// What the package does alike everywhere, tried in Node.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { load, start } from "rankwise";
import { setting } from "./support.js";

const file = (name) => `${setting("SITE")}/${name}`;
const scenes = await load(file("scenes.wasm"));
const seconds = ({ user, system }) => (user + system) / 1e6;

test("serde's values arrive with nothing rounded", async () => {
  const [[numbers, lists, maps, others]] = await start(scenes, { ranks: 1, args: ["values"] }).done;
  assert.deepEqual(numbers, [-3, 2n ** 64n - 1n, -(2n ** 127n), NaN, -0]);
  const typed = [Float64Array.of(1.5, Infinity), Uint8Array.of(7), BigInt64Array.of(-1n)];
  assert.deepEqual(lists, [...typed, [2n ** 100n], []]);
  assert.deepEqual(maps, [new Map([[1, true]]), { ["__proto__"]: null }]);
  assert.deepEqual(others, [["Dot", { Line: { from: [-1, "𝜋"] } }], "\ufeffé".repeat(100)]);
});

test("the kernels use vector instructions in a build with no flags", () => {
  const F64X2_ADD = Buffer.of(0xfd, 0xf0, 0x01);
  assert.ok(readFileSync(file("scenes.wasm")).includes(F64X2_ADD));
});

test("ranks that wait use next to no CPU", async () => {
  let before, used;
  const onProgress = ({ value }) =>
    value === "asleep" ? (before = process.cpuUsage()) : (used = process.cpuUsage(before));
  await start(scenes, { ranks: 2, args: ["nap", 1500], onProgress }).done;
  assert.ok(seconds(used) < 0.5, `${seconds(used)} s`);
});

test("cancelled ranks stop, and a job can be cancelled before it has begun", async () => {
  const job = start(scenes, { ranks: 2, args: ["forever"], onProgress: () => job.cancel() });
  const early = start(file("scenes.wasm"), { ranks: 2, args: ["forever"] });
  early.cancel();
  for (const { done } of [job, early]) await assert.rejects(done, { name: "AbortError" });
  await sleep(200);
  const before = process.cpuUsage();
  await sleep(500);
  assert.ok(seconds(process.cpuUsage(before)) < 0.2);
});

test("a callback that throws ends the job with its error", async () => {
  const onProgress = () => assert.fail("mine");
  await assert.rejects(start(scenes, { ranks: 2, args: ["forever"], onProgress }).done, /mine/);
});

test("a module can be given as bytes or a response, which stay as they were", async () => {
  const bytes = readFileSync(file("scenes.wasm"));
  for (const source of [bytes, new Uint8Array(bytes).buffer, new Response(bytes)]) {
    const results = await start(source, { ranks: 1, args: ["echo"], onLog() {} }).done;
    assert.deepEqual(results, [["program", "echo"]]);
  }
  assert.ok(bytes.equals(readFileSync(file("scenes.wasm"))));
});

test("a module without names runs, with a warning in place of its println!", async (t) => {
  const [bytes, logs] = [readFileSync(file("scenes.wasm")), []];
  bytes.write("\x04none", bytes.indexOf("\x04name\x00"));
  const warn = t.mock.method(console, "warn", () => {});
  await start(bytes, { ranks: 1, args: ["echo"], onLog: ({ text }) => logs.push(text) }).done;
  assert.deepEqual(logs, ["logged"]);
  assert.match(warn.mock.calls[0].arguments[0], /println! will show nothing/);
  const { done } = start(bytes, { ranks: 2, args: ["fail", "return", 1] });
  await assert.rejects(done, { rank: 1, message: /^rank 1 finished after call 1/ });
});

test("bad input is refused with its cause", async () => {
  const header = Uint8Array.of(0, 0x61, 0x73, 0x6d, 1, 0, 0, 0);
  for (const [source, options, message] of [
    [scenes, { ranks: 0 }, /ranks must be a whole number from 1 to 64, not 0/],
    [scenes, { ranks: 65 }, /not 65/],
    [scenes, { ranks: 1.5 }, /not 1.5/],
    [scenes, { ranks: "four" }, /not "four"/],
    [scenes, { args: "echo it" }, /args must be an array/],
    [scenes, { args: ["a\0b"] }, /args cannot contain/],
    [scenes, { ranks: 2, sharedMiB: 1, args: ["echo"], onLog() {} }, /`sharedMiB` is 1/],
    [file("absent.wasm"), {}, /cannot load .*absent.wasm: ENOENT/],
    [file("blank.html"), {}, /it is not a wasm module/],
    [new Response("", { status: 404 }), {}, /status 404/],
    [readFileSync(file("scenes.wasm")).subarray(0, 5000), {}, /it is cut short/],
    [header, {}, /it does not use the crate rankwise/],
    [undefined, {}, /give its address or its bytes/],
  ]) {
    await assert.rejects(start(source, options).done, { message });
  }
});

test("the ranks of a job can be given as a form gives them", async () => {
  const results = await start(scenes, { ranks: " 2", args: ["echo"], onLog() {} }).done;
  assert.equal(results.length, 2);
});
