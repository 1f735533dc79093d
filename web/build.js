// Makes dist/rankwise.js, which has the workers' code in a string. Being one file, it needs nothing
// of a bundler, and can be served from any origin.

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
