// Whole pages: the demo, and the packed package with a script tag, with Vite and in Node.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import * as vite from "vite";
import { launch, native, serve, setting } from "./support.js";

const SITE = setting("SITE");
const project = mkdtempSync(join(tmpdir(), "rankwise-"));
let browser;
before(async () => (browser = await launch()));
after(async () => {
  await browser?.close();
  rmSync(project, { recursive: true });
});

async function open(t, server, path = "") {
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
  t.after(() => page.close().then(server.close));
  await page.goto(`${server.url ?? server.resolvedUrls.local[0]}${path}`);
  return page;
}

describe("the demo", () => {
  test("draws the plate, outlines each part, and has the native hash on any ranks", async (t) => {
    const [due] = native("HEAT", 2, join(project, "heat.png"))[0].match(/[0-9a-f]{16}$/);
    const page = await open(t, await serve(SITE));
    for (const ranks of [4, 1, 6]) {
      await page.getByRole("radio", { name: `${ranks}`, exact: true }).check();
      await page.locator("#log", { hasText: `ranks: ${ranks}, hash: ${due}` }).waitFor();
      await page.locator("#status.ended").waitFor();
      assert.equal(await page.textContent("#hash"), due);
      assert.match(await page.textContent("#time"), /^[1-9]\d* µs$/);
      const area = (boxes) => boxes.map((box) => box.offsetWidth * box.offsetHeight);
      const [[whole], parts] = [await page.$$eval("canvas", area), await page.$$eval("#parts *", area)];
      assert.equal(parts.length, ranks);
      assert.ok(Math.abs(parts.reduce((a, b) => a + b) / whole - 1) < 0.02);
    }
    assert.equal(await page.locator("#runs td", { hasText: due }).count(), 3);
    const colours = await page.$eval("canvas", (canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
      return new Set(new Uint32Array(data.buffer)).size;
    });
    assert.ok(colours > 200);
    await page.screenshot({ path: join(SITE, "..", "demo.png") });

    await page.click("#run");
    await page.click("#stop");
    assert.equal(await page.textContent("#status"), "Stopped.");
  });

  test("shows markup in a log or an error as text", async (t) => {
    const page = await open(t, await serve(SITE), "blank.html");
    // This program quotes an argument that it does not know, in markup.
    const body = readFileSync(join(SITE, "scenes.wasm"));
    await page.route("**/plate.wasm", (route) => route.fulfill({ body }));
    await page.goto(new URL(".", page.url()).href);
    await page.locator("#status.failed", { hasText: "no scene <b>--size</b>" }).waitFor();
    assert.ok((await page.textContent("#log")).includes("no scene <b>--size</b>"));
    assert.equal(await page.locator("b").count(), 0);
  });
});

describe("the packed package", () => {
  const write = (name, text) => writeFileSync(join(project, name), text);
  const script = (from, module) => `
    import { start } from "${from}";
    const job = start(${module}, { ranks: 2, args: ["echo", "it"], onLog() {} });
    const report = (text) => globalThis.document ? (document.body.textContent = text) : console.log(text);
    job.done.then((results) => report(results.map((words) => words[2]).join()), report);`;
  const html = (code) => `<!doctype html><body><script type="module">${code}</script></body>`;
  const text = (page) => page.locator("body", { hasText: /\S/ }).innerText();
  const headers = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
  };
  const settings = { root: project, configFile: false, logLevel: "error" };
  const loopback = { host: "127.0.0.1", port: 0 };

  before(() => {
    const npm = (cwd, ...args) => execFileSync("npm", [...args, "--silent"], { cwd, encoding: "utf8" });
    const packed = npm("..", "pack", "--ignore-scripts", "--pack-destination", project);
    write("package.json", '{ "type": "module" }');
    npm(project, "install", "--offline", `./${packed.trim().split("\n").at(-1)}`);
    copyFileSync(join(SITE, "scenes.wasm"), join(project, "scenes.wasm"));
    write("plain.html", html(script("./node_modules/rankwise/web/dist/rankwise.js", '"scenes.wasm"')));
    write("main.js", script("rankwise", 'new URL("./scenes.wasm", import.meta.url)'));
    write("index.html", html('import "./main.js";'));
  });

  test("works with a plain script tag", async (t) => {
    assert.equal(await text(await open(t, await serve(project), "plain.html")), "it,it");
  });

  test("works under the documented security policy, and says what a stricter one lacks", async (t) => {
    const scripts = "script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval'";
    for (const [workers, due] of [["blob:", /^it,it$/], ["'self'", /allow `worker-src blob:`/]]) {
      const policy = `<meta http-equiv="Content-Security-Policy" content="${scripts}; worker-src ${workers}">`;
      write("strict.html", readFileSync(join(project, "plain.html"), "utf8").replace("<body>", `${policy}<body>`));
      assert.match(await text(await open(t, await serve(project), "strict.html")), due);
    }
  });

  test("works with Vite's development server", async (t) => {
    const server = await vite.createServer({ ...settings, server: { ...loopback, headers } });
    assert.equal(await text(await open(t, await server.listen())), "it,it");
  });

  test("works in Vite's build, and names the two headers if they are missing", async (t) => {
    await vite.build(settings);
    assert.equal(await text(await open(t, await serve(join(project, "dist")))), "it,it");
    const error = await text(await open(t, await vite.preview({ ...settings, preview: loopback })));
    for (const [name, value] of Object.entries(headers)) assert.ok(error.includes(`${name}: ${value}`));
  });

  test("works in Node, which then exits by itself", () => {
    const options = { cwd: project, encoding: "utf8", timeout: 60_000 };
    assert.equal(execFileSync(process.execPath, ["main.js"], options), "it,it\n");
  });
});
