/** Getting a wasm module, and checking that it can be a rank. */

import { download, locate } from "./platform.js";
import { redirect } from "./redirect.js";

/** The module from which the crate imports, and the export that it has for this package. */
export const IMPORTS = "rankwise";
export const PREPARE = "rankwise_prepare_1";

/** A wasm module's address, or its bytes. In Node a string can also be a path. */
export type Source = string | URL | Response | ArrayBuffer | ArrayBufferView;

/** A compiled module, which can start any number of jobs. */
export interface Program {
  readonly module: WebAssembly.Module;
  /** What the program finds in front of its arguments. */
  readonly name: string;
  /** The address of each JavaScript module that it imports from, by the name that it uses. */
  readonly scripts: Readonly<Record<string, string>>;
}

/** A copy, since it will be changed. */
async function bytesOf(source: Exclude<Source, string>): Promise<Uint8Array<ArrayBuffer>> {
  if (source instanceof URL) return bytesOf(await download(source));
  if (source instanceof Response) {
    if (!source.ok) throw new Error(`the server answers with status ${source.status}`);
    return new Uint8Array(await source.arrayBuffer());
  }
  if (source instanceof ArrayBuffer) return new Uint8Array(source.slice(0));
  if (!ArrayBuffer.isView(source)) throw new TypeError("give its address or its bytes");
  return new Uint8Array(new Uint8Array(source.buffer, source.byteOffset, source.byteLength));
}

function scriptsOf(module: WebAssembly.Module, url: URL | undefined): Record<string, string> {
  const others = WebAssembly.Module.imports(module).filter((from) => from.module !== IMPORTS);
  const address = ({ module: from, name }: WebAssembly.ModuleImportDescriptor) => {
    if (from.startsWith("__wbindgen") || from === "wbg") {
      throw new Error("it uses wasm-bindgen, so it must go through `wasm-bindgen --target bundler`");
    }
    if (!from.startsWith(".")) throw new Error(`it imports ${name} from "${from}", which is unknown`);
    if (!url) throw new Error(`it imports from "${from}", so it must be given by its address`);
    return [from, new URL(from, url).href];
  };
  return Object.fromEntries(others.map(address));
}

async function compile(source: Exclude<Source, string>, url: URL | undefined): Promise<Program> {
  const bytes = await bytesOf(source);
  if (String.fromCharCode(...bytes.subarray(0, 4)) !== "\0asm") {
    throw new Error("it is not a wasm module");
  }
  const hasNames = redirect(bytes);
  const module = await WebAssembly.compile(bytes);
  const exported = WebAssembly.Module.exports(module).map(({ name }) => name);
  if (!exported.includes(PREPARE)) {
    throw new Error("it does not use the crate rankwise, or uses another version than this package");
  }
  if (!exported.includes("main")) throw new Error("it has no `fn main`; build it as a binary");
  const file = url?.pathname.match(/([^/]+)\.wasm$/)?.[1] ?? "program";
  if (!hasNames) {
    console.warn(`rankwise: ${file} is stripped of its names, so println! will show nothing`);
  }
  return { module, name: file, scripts: scriptsOf(module, url) };
}

/** Fetches and compiles a module. `start` does that too, but each time. */
export async function load(source: Source): Promise<Program> {
  const found = typeof source === "string" ? locate(source) : source;
  const address = found instanceof URL ? found.href : found instanceof Response ? found.url : "";
  const url = /^(https?|file):/.test(address) ? new URL(address) : undefined;
  try {
    return await compile(found, url);
  } catch (cause) {
    throw new Error(`cannot load ${url ?? "the module"}: ${(cause as Error).message}`, { cause });
  }
}
