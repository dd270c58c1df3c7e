// calls.js SECONDS: CPU time in two paths of tiny functions, so that most samples fall in calls and returns.
"use strict";

function leafA(value) { return (value * 3 + 1) | 0; }
function leafB(value) { return (value * 5 + 1) | 0; }
function middleA(value) { return leafA(value) + 1; }
function middleB(value) { return leafB(value, 1, 2) + 2; }

const values = Array.from({length: 1000}, (_, index) => index);
function callerA() { return values.map(middleA).length; }
function callerB() {
  let total = 0;
  for (const value of values) total ^= middleB(value);
  return total;
}

function main() {
  for (const end = process.cpuUsage().user + 1e6 * Number(process.argv[2]); process.cpuUsage().user < end;) {
    for (let turn = 0; turn < 100; turn++) {
      callerA();
      callerB();
    }
  }
}

main();
