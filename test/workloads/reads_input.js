// Prints its own stack, and then reads the standard input from that very place. With an argument, its functions are
// optimized first, and inlined.
"use strict";
const fs = require("fs");
const path = require("path");

let isWarm = false;

function report() {
  Error.prepareStackTrace = (error, sites) => sites.filter((site) => site.getFileName() === __filename).slice(1, -1).reverse()
    .map((site) => `${site.getFunctionName()} ${path.basename(__filename)}:${site.getLineNumber()}`);
  fs.writeSync(1, `${["expected", ...new Error().stack].join("\t")}\n`);
  return 0;
}

function pretend() { return 0; }

const steps = [[pretend, pretend], [report, fs.readSync]];

function 生成(first, second) {
  return second(first(), Buffer.alloc(1));
}

const routes = {
  "GET /größe"(depth) {
    if (depth) return routes["GET /größe"](depth - 1) + 1;
    return [0].map(function throughBuiltin() {
      return Reflect.apply(生成, null, steps[Number(isWarm)]);
    })[0];
  },
};

function inlined(depth) { return routes["GET /größe"](depth) + 1; }

function main() {
  return inlined(2) + 1;
}

if (process.argv[2]) for (let turn = 0; turn < 50000; turn++) main();
isWarm = true;
main();
