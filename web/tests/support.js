// The server and the browser that the tests and the benchmark share. `cargo xtask` sets the variables.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export function setting(name) {
  if (!process.env[name]) throw new Error(`${name} is not set; use \`cargo xtask test browser\``);
  return process.env[name];
}

/** Runs `rankwise serve` on a folder. */
export async function serve(folder) {
  const stdio = ["ignore", "pipe", "inherit"];
  const server = spawn(setting("RANKWISE"), ["serve", folder, "--port", "0"], { stdio });
  const [line] = await once(createInterface(server.stdout), "line");
  return { url: line.match(/http:\S+$/)[0], close: () => server.kill() };
}

/** Headless Chromium, which can reach nothing but loopback. */
export function launch() {
  const path = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
  return chromium.launch({ executablePath: path, args: [rules, "--disable-gpu", "--disable-quic"] });
}

/** An empty page of the site, which has the package as `globalThis.rankwise`. */
export async function blankPage(browser, url) {
  const page = await browser.newPage();
  await page.goto(`${url}blank.html`);
  await page.evaluate(`import("./rankwise.js").then((all) => void (globalThis.rankwise = all))`);
  return page;
}

/** What the native build of a program prints on so many processes, line by line. */
export function native(variable, ranks, ...args) {
  const words = ["run", "--no-tags", "-n", `${ranks}`, setting(variable), ...args];
  const output = execFileSync(setting("RANKWISE"), words, { encoding: "utf8", timeout: 60_000 });
  return output.trimEnd().split("\n");
}
