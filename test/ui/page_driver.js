// Opens a report's page in Chromium or Firefox, with no network, and gives what the scenes need to use it.
'use strict';
const assert = require('assert');
const path = require('path');
const puppeteer = require(path.join(__dirname, '../../out/rigs/puppeteer/node_modules/puppeteer-core'));

const LAUNCHES = {
  chromium: isDark => ({executablePath: '/usr/bin/chromium', args: ['--no-sandbox', '--disable-gpu',
    '--host-resolver-rules=MAP * ~NOTFOUND', `--blink-settings=preferredColorScheme=${isDark ? 0 : 1}`]}),
  firefox: isDark => ({browser: 'firefox', executablePath: '/usr/bin/firefox-esr', extraPrefsFirefox: {
    'network.dns.disabled': true, 'layout.css.prefers-color-scheme.content-override': isDark ? 0 : 1}}),
};

function driverOf(page) {
  const settle = () => page.evaluate(() => new Promise(done => requestAnimationFrame(() => setTimeout(done))));
  const ready = () => page.waitForSelector('body[data-ready]');
  const frames = () => page.$$eval('.frame', all => all.map(frame => ({
    name: frame.textContent, top: frame.offsetTop, width: parseFloat(frame.style.width), color: frame.style.backgroundColor})));
  const act = action => async (...words) => { await action(...words); await settle(); };
  return {
    page, frames, settle,
    open: act(async address => { await page.goto('about:blank'); await page.goto(address); await ready(); }),
    reload: act(async () => { await page.reload(); await ready(); }),
    go: act(steps => page.evaluate(by => new Promise(done => {
      addEventListener('popstate', () => done(), {once: true});
      history.go(by);
    }), steps)),
    address: () => page.evaluate(() => location.href),
    text: selector => page.$eval(selector, found => found.innerText),
    frame: async name => (await frames()).find(frame => frame.name === name),
    click: act(selector => page.click(selector)),
    clickText: act(async (selector, text) => {
      const found = await page.evaluateHandle((within, wanted) =>
        [...document.querySelectorAll(within)].find(each => new RegExp(`^${wanted}$`).test(each.textContent)), selector, text);
      assert(found.asElement(), `no ${selector} reads ${text}`);
      await found.click();
    }),
    press: act(async (...keys) => { for (const key of keys) await page.keyboard.press(key); }),
    search: act(async text => { await page.focus('#search'); await page.keyboard.press('Escape'); await page.keyboard.type(text); }),
    // Over what the field has, and on to the next field.
    fill: act(async (selector, text) => {
      await page.$eval(selector, field => { field.focus(); field.select(); });
      await page.keyboard.press('Backspace');
      await page.keyboard.type(String(text));
      await page.keyboard.press('Tab');
    }),
    point: act(async (selector, share = 0.5) => {
      const box = await (await page.$(selector)).boundingBox();
      await page.mouse.move(box.x + share * box.width, box.y + box.height / 2);
    }),
    select: act((selector, value) => page.select(selector, value)),
    // Across the first track, between two shares of its width.
    drag: act(async (from, to) => {
      const box = await (await page.$('.track')).boundingBox(), y = box.y + box.height / 2;
      await page.mouse.move(box.x + from * box.width, y);
      await page.mouse.down();
      await page.mouse.move(box.x + to * box.width, y, {steps: 3});
      await page.mouse.up();
    }),
  };
}

// All pages are opened in one tab, since a new one costs more than most scenes.
exports.withBrowser = async (name, isDark, use) => {
  const browser = await puppeteer.launch(LAUNCHES[name](isDark));
  try {
    const page = await browser.newPage(), driver = driverOf(page), errors = [];
    page.on('pageerror', error => errors.push(error.message));
    page.on('dialog', dialog => { errors.push('dialog'); dialog.dismiss(); });
    page.on('request', request => /^(file|about|data|blob):/.test(request.url()) || errors.push(request.url()));
    await use(async function withPage(file, width, scene) {
      errors.length = 0;
      await page.mouse.move(0, 0);
      await page.setViewport({width, height: 800});
      await driver.open(`file://${file}`);
      await scene(driver);
      assert.deepStrictEqual(errors, []);
    });
  } finally {
    await browser.close();
  }
};
