// node query.js ENGINE_FOLDER: serves traces, each from its own instance of Perfetto's WebAssembly
// trace processor. Each line of input is {id, file} to load one or {id, sql} to query it, with the
// ids of those that are `closed`. It is answered by a line with {rows} or {error}.
'use strict';
const fs = require('fs'), path = require('path'), readline = require('readline');
require('v8').setFlagsFromString('--liftoff-only --wasm-lazy-compilation');  // A sixth of the start-up.

const APPEND = 1, FINALIZE = 2, QUERY = 3;

function varint(value) {
  const bytes = [];
  for (; value > 127; value = Math.floor(value / 128)) bytes.push(value % 128 | 128);
  return Buffer.from([...bytes, value]);
}
const numberField = (number, value) => Buffer.concat([varint(number * 8), varint(value)]);
const bytesField = (number, bytes) => Buffer.concat([varint(number * 8 + 2), varint(bytes.length), bytes]);

function readVarint(bytes, place) {
  for (let value = 0n, shift = 0n; ; shift += 7n) {
    const byte = bytes[place.at++];
    value |= BigInt(byte & 127) << shift;
    if (byte < 128) return value;
  }
}

// The values of one field in each of the messages.
function valuesOf(messages, number) {
  const values = [];
  for (const bytes of messages) {
    for (const place = {at: 0}; place.at < bytes.length;) {
      const tag = Number(readVarint(bytes, place)), type = tag & 7;
      const size = type === 2 ? Number(readVarint(bytes, place)) : type === 1 ? 8 : 4;
      const value = type === 0 ? readVarint(bytes, place) : bytes.subarray(place.at, place.at += size);
      if (tag >> 3 === number) values.push(value);
    }
  }
  return values;
}

// The engine is a web worker's script, so it gets a worker's scope. Returns what starts one in a
// `self`. All share their compiled code, since compiling takes longer than most tests.
function compileEngine(folder) {
  const binary = fs.readFileSync(path.join(folder, 'trace_processor.wasm')), module = new WebAssembly.Module(binary);
  class XMLHttpRequest {
    open() {}
    send() { this.response = new ArrayBuffer(0); }
  }
  function Module(bytes) { return bytes.length ? new WebAssembly.Module(bytes) : module; }
  const ignore = () => {};
  const scope = {XMLHttpRequest, importScripts: ignore, WorkerGlobalScope: class {}, process: undefined,
    fetch: undefined, console: {log: ignore, warn: ignore, error: ignore},
    WebAssembly: {__proto__: WebAssembly, Module}};
  // Only the 32-bit build is there.
  const source = fs.readFileSync(path.join(folder, 'engine_bundle.node.js'), 'utf8')
    .replace('= hasMemory64Support()', '= false');
  return new Function(...Object.keys(scope), 'self', source).bind(null, ...Object.values(scope));
}

// Returns a synchronous call.
async function startEngine(script) {
  const self = {location: {href: 'file:///engine.js'}};
  script(self);
  await new Promise(setImmediate);
  let replies, sequence = 0;
  const port = {postMessage: reply => replies.push(reply)};
  self.onmessage({data: port});
  return (method, argument = Buffer.alloc(0)) => {
    replies = [];
    port.onmessage({data: bytesField(1, Buffer.concat([numberField(1, sequence++), numberField(2, method), argument]))});
    return valuesOf([Buffer.concat(replies)], 1);
  };
}

function cellsOf(batch) {
  const joined = number => Buffer.concat(valuesOf([batch], number));
  const integers = joined(2), reals = joined(3), blobs = valuesOf([batch], 4), texts = joined(5).toString().split('\0');
  const place = {at: 0};
  let real = 0, blob = 0, text = 0;
  const readers = {
    2: () => Number(BigInt.asIntN(64, readVarint(integers, place))),
    3: () => reals.readDoubleLE(8 * real++),
    4: () => texts[text++],
    5: () => blobs[blob++].toString('hex'),
  };
  return [...joined(1)].map(type => readers[type] ? readers[type]() : null);
}

function query(call, sql) {
  const results = valuesOf(call(QUERY, bytesField(103, bytesField(1, Buffer.from(sql)))), 203);
  const error = valuesOf(results, 2).join(''), width = valuesOf(results, 1).length;
  const cells = valuesOf(results, 3).flatMap(cellsOf), rows = [];
  for (let at = 0; at < cells.length; at += width) rows.push(cells.slice(at, at + width));
  return error ? {error} : {rows};
}

// Returns what answers SQL.
async function load(script, trace) {
  const call = await startEngine(script), step = 8 << 20;
  let error = '';
  for (let at = 0; at < trace.length; at += step) {
    error += valuesOf(valuesOf(call(APPEND, bytesField(101, trace.subarray(at, at + step))), 201), 2).join('');
  }
  error += valuesOf(valuesOf(call(FINALIZE), 212), 1).join('');
  return sql => error ? {error} : query(call, sql);
}

async function main(folder) {
  const script = compileEngine(folder), traces = new Map();
  for await (const line of readline.createInterface({input: process.stdin})) {
    const {id, file, sql, closed} = JSON.parse(line);
    for (const old of closed) traces.delete(old);
    try {
      if (file) traces.set(id, {bytes: fs.readFileSync(file)});
      const trace = traces.get(id);
      if (sql) trace.answer ??= await load(script, trace.bytes);  // Many tests never ask.
      console.log(JSON.stringify(sql ? trace.answer(sql) : {rows: []}));
    } catch (failure) {
      console.log(JSON.stringify({error: String(failure)}));
    }
  }
}

main(...process.argv.slice(2));
