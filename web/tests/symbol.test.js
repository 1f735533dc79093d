// The suite's Rust mangles in one way. These symbols come from others, and from wasm-bindgen.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { transformSync } from "esbuild";

const { code } = transformSync(readFileSync("src/symbol.ts"), { loader: "ts" });
const { keyOf } = await import(`data:text/javascript,${encodeURIComponent(code)}`);

test("every spelling of a function has its path's key", () => {
  for (const [path, symbols] of Object.entries({
    "std::io::stdio::_print": [
      "_ZN3std2io5stdio6_print17hcbc83d1b4b4d50b8E",
      "_RNvNtNtCsjrHSEGnQ3l9_3std2io5stdio6__print",
      "std::io::stdio::_print::hcbc83d1b4b4d50b8",
    ],
    "std::time::Instant::now": [
      "_ZN3std4time7Instant3now17hef007602cba9b173E",
      "_RNvMNtCsjrHSEGnQ3l9_3std4timeNtB2_7Instant3now",
      "<std[f839c7267e543978]::time::Instant>::now",
    ],
    "std::thread::sleep": ["_ZN3std6thread9functions5sleep17h5279247ec5314d8eE"],
    "<std::io::Stdout as Write>::write_all": [
      "_ZN61_$LT$std..io..stdio..StdoutLock$u20$as$u20$std..io..Write$GT$9write_all17hc0b2b7e95ab00291E",
      "_RNvXsf_NtNtCsjrHSEGnQ3l9_3std2io5stdioRNtB5_6StdoutNtB7_5Write9write_all",
      "_RNvXsi_NtNtCsjrHSEGnQ3l9_3std2io5stdioNtB5_10StdoutLockNtB7_5Write9write_all",
      "<&std[f839c7267e543978]::io::stdio::Stdout as std[f839c7267e543978]::io::Write>::write_all",
    ],
  })) {
    assert.ok(keyOf(path));
    for (const symbol of symbols) assert.equal(keyOf(symbol), keyOf(path), symbol);
  }
});

test("another crate's function of the same name is left alone", () => {
  for (const symbol of [
    "_ZN4mine4time7Instant3now17hef007602cba9b173E",
    "_ZN4time7Instant3now17hef007602cba9b173E",
    "<std::time::Instant as mine::Clock>::now",
    "std::time::Instant::now::{{closure}}",
    "_RNCNvMNtCsjrHSEGnQ3l9_3std4timeNtB4_7Instant3now0",
    "_R99",
    "",
  ]) {
    assert.notEqual(keyOf(symbol), keyOf("std::time::Instant::now"), symbol);
  }
});
