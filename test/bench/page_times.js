// node page_times.js PAGE: prints how many milliseconds the page takes to open, and to answer each kind of click.
'use strict';

// Runs in the page. The time ends when the next frame has been drawn.
function timeClick(selector) {
  const start = performance.now(), all = document.querySelectorAll(selector);
  all[Math.min(3, all.length - 1)].click();
  return new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now() - start))));
}

require('../ui/page_driver').withBrowser('chromium', false, withPage => withPage(process.argv[2], 1300, async ({page, settle}) => {
  const times = {open: await page.evaluate(() => performance.now())};
  const clicks = [['zoom', '.frame'], ['reset', '#reset'], ['invert', '#invert'], ['zoom', '.frame'], ['invert', '#invert'], ['reset', '#reset'],
    ['filter', '#threads input'], ['filter', '#clear'], ['table', '#view-functions'], ['table', '#sort-total'],
    ['callers', '#all-functions td button'], ['table', '#view-source']];
  for (const [kind, selector] of clicks) {
    times[kind] = Math.max(times[kind] ?? 0, await page.evaluate(timeClick, selector));
    await settle();
  }
  console.log(JSON.stringify(times));
}));
