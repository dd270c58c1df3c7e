// node perfetto.js TPERF TRACE SCREENSHOT: serves the Perfetto UI, has `tperf open` hand it the trace,
// and lists the names that its flame graph draws. The UI fetches only from port 9001, so this needs a
// network namespace of its own.
'use strict';
const childProcess = require('child_process'), events = require('events'), fs = require('fs');
const http = require('http'), path = require('path');
const {rigs, withPage} = require('./browser');
const [tperf, trace, screenshot] = process.argv.slice(2);
const TYPES = {'.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm'};

const server = http.createServer((request, reply) => {
  const name = new URL(request.url, 'http://host').pathname, file = path.join(rigs, 'ui', name === '/' ? 'index.html' : name);
  fs.readFile(file, (error, bytes) => {
    reply.writeHead(error ? 404 : 200, {'content-type': TYPES[path.extname(file)] || 'application/octet-stream'}).end(bytes);
  });
});

function noteDrawnText() {
  localStorage.setItem('cookieAck', 'true');
  localStorage.setItem('dismissedPanningHint', 'true');
  window.drawn = new Set();
  const fillText = CanvasRenderingContext2D.prototype.fillText;
  CanvasRenderingContext2D.prototype.fillText = function(text, ...rest) {
    if (this.canvas.closest?.('.pf-flamegraph, .flamegraph-profile')) window.drawn.add(text);
    return fillText.call(this, text, ...rest);
  };
}

withPage(async page => {
  await events.once(server.listen(0, '127.0.0.1'), 'listening');
  const opener = childProcess.spawn(tperf, ['open', '-n', '--origin', `http://127.0.0.1:${server.address().port}`, trace]);
  try {
    const [address] = await events.once(opener.stdout, 'data');
    await page.addInitScript(noteDrawnText);
    await page.goto(address.toString().trim());
    await page.waitForFunction(() => window.drawn.size > 1, null, {timeout: 90000});
    await page.click('[title="Open fullscreen"]');
    await page.waitForTimeout(1000);
    await page.screenshot({path: screenshot});
    return {drawn: await page.evaluate(() => [...window.drawn]), openStatus: opener.exitCode};
  } finally {
    opener.kill();
    server.close();
  }
});
