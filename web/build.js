// Makes dist/rankwise.js, which has the workers' code in a string. Being one file, it needs nothing
// of a bundler, and can be served from any origin.

import { copyFileSync } from "node:fs";
import { build } from "esbuild";

const shared = { bundle: true, target: "es2022", absWorkingDir: import.meta.dirname };

const worker = await build({ ...shared, entryPoints: ["src/worker.ts"], write: false });
await build({
  ...shared,
  entryPoints: ["src/index.ts"],
  format: "esm",
  define: { WORKER_SOURCE: JSON.stringify(worker.outputFiles[0].text) },
  outfile: "dist/rankwise.js",
});

// npm packs no file outside this folder, and no link to one.
const copies = { "LICENSE-APACHE": "LICENSE-APACHE", "LICENSE-MIT": "LICENSE-MIT", "README.md": "docs/browser.md" };
for (const [name, source] of Object.entries(copies)) {
  copyFileSync(new URL(`../${source}`, import.meta.url), new URL(name, import.meta.url));
}
