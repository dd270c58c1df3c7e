// scenes.js SCENE [SECONDS]: what is hard to read in V8. A scene's parts each take so much CPU time.
"use strict";
const crypto = require("crypto");
const fs = require("fs");
const vm = require("vm");
const {Worker, isMainThread} = require("worker_threads");

const [scene, seconds] = process.argv.slice(2);

function repeat(work) {
  for (const end = process.cpuUsage().user + 1e6 * seconds; process.cpuUsage().user < end;) work();
}

function spin() {
  let total = 0;
  for (let i = 0; i < 1e5; i++) total = (total + i * i) % 1000003;
  return total;
}

// Scripts of one shape and size, so that each takes the place of those that were collected.
function turnover() {
  let number = 10000;
  repeat(() => {
    const blanks = number % 7;
    const source = `${"\n".repeat(blanks)}function inner${number}(n) { let t = 0; while (n--) t = (t + n) % 7; return t; }
      function outer${number}() { let t = 0; for (let i = 0; i < 3000; i++) t += inner${number}(300); return t; }
      return outer${number};${"\n".repeat(7 - blanks)}`;
    const outer = vm.compileFunction(source, [], {filename: `/made/${number++}.js`})();
    outer();
    outer();
    if (number % 2) global.gc();
  });
}

// The exported function calls a named one, that calls one with no name, and that counts down from its argument.
function webAssembly() {
  const part = (...bytes) => [bytes.length, ...bytes];
  const text = (name) => part(...Buffer.from(name));
  const counts = [0x03, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b];
  // Padded, so that the compiler does not inline it.
  const body = (...code) => [0x80 | (code.length + 2) & 0x7f, code.length + 2 + 8192 >> 7, 0, ...Array(8192).fill(1), ...code, 0x0b];
  const code = [3, ...body(0x20, 0, 0x10, 1), ...body(0x20, 0, 0x10, 2), ...body(...counts)];
  const bytes = [0, ...Buffer.from("asm"), 1, 0, 0, 0, 1, ...part(1, 0x60, 1, 0x7f, 0), 3, ...part(3, 0, 0, 0),
    7, ...part(1, ...text("exported"), 0, 0), 10, 0x80 | code.length & 0x7f, 0x80 | code.length >> 7 & 0x7f, code.length >> 14, ...code,
    0, ...part(...text("name"), 1, ...part(1, 1, ...text("_ZN4shop5countEi")))];
  const {exported} = new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes))).exports;
  repeat(function callsModule() { exported(1e6); });
}

function inScript(name, filename) {
  repeat(vm.runInThisContext(`(spin) => function ${name}() { spin(); }`, {filename})(spin));
}

function inWorker() { spin(); }

function inMainThread() {
  const named = {"GET /cart"() { spin(); }, größe() { spin(); }, 计算() { spin(); }};
  for (const each of Object.values(named)) repeat(each);
  inScript("joined", ["/a/name/that/is/连", "/joined.js"].reduce((left, right) => left + right));
  inScript("sliced", `${process.pid}:/a/name/that/is/sliced.js`.slice(`${process.pid}:`.length));
  repeat(() => /^(a+)+b/.test("a".repeat(16)));
  webAssembly();
  const generator = (function* resumed() { for (;;) yield spin(); })();
  repeat(() => generator.next());
  class Shape { constructor() { this.size = spin(); } }
  repeat(() => new Shape());
  repeat(function sorted() { [3, 1, 2].sort(function compare(left, right) { return spin() && left - right; }); });
  repeat(function hashed() { crypto.pbkdf2Sync("a", "b", 5000, 32, "sha256"); });
  repeat(spin);  // What runs last may be gone before it is read.
}

function kinds() {
  if (isMainThread) new Worker(__filename, {argv: [scene, seconds]}).on("exit", inMainThread);
  else for (let turn = 0; turn < 2; turn++) repeat(inWorker);
}

function waitsForever() {
  fs.writeSync(1, "waiting\n");
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

function blocked() { waitsForever(); }

function buffers() {
  global.kept = [];
  repeat(function keepsBuffers() {
    for (let i = 0; i < 20; i++) spin();
    global.kept.push(Buffer.allocUnsafeSlow(1e6));
  });
  process.exit();
}

({turnover, kinds, blocked, buffers})[scene]();
