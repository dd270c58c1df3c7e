// Opens a page in Chromium, which may reach only the loopback address.
'use strict';
const path = require('path');
const rigs = path.join(__dirname, '../../out/rigs');
const {chromium} = require(path.join(rigs, 'node_modules/playwright-core'));

exports.rigs = rigs;

// Prints what `use` returns, as JSON, with the page's errors and the requests that were kept in.
exports.withPage = async use => {
  const browser = await chromium.launch({executablePath: '/usr/bin/chromium', args: [
    '--disable-gpu', '--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1']});
  try {
    const context = await browser.newContext({viewport: {width: 1300, height: 800}, serviceWorkers: 'block'});
    const errors = [], blocked = [];
    await context.route(url => url.protocol !== 'file:' && url.hostname !== '127.0.0.1', route => {
      blocked.push(route.request().url());
      route.abort();
    });
    await context.routeWebSocket(/./, socket => socket.close());
    const page = await context.newPage();
    page.on('pageerror', error => errors.push(error.message));
    page.on('dialog', dialog => { errors.push('dialog'); dialog.dismiss(); });
    console.log(JSON.stringify({...await use(page), errors, blocked}));
  } finally {
    await browser.close();
  }
};
