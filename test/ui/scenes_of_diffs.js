// Scenes for the page of a diff.
'use strict';
const assert = require('assert');
const {checkReadable, checkInView, legendOf} = require('./scene_checks');

const FIRST_ROW = '#all-functions tr:nth-child(2)';

const linesOf = ({page}) => page.$$eval('.side', sides => sides.map(side =>
  [...side.querySelectorAll('tr:has(.amount)')].map(row => [...row.cells].slice(1).map(cell => cell.textContent).join(' ').trim())));

async function checkTable(driver) {
  await driver.click('#view-functions');
  for (const step of [() => {}, () => driver.click(`${FIRST_ROW} button`)]) {
    await step();
    await checkReadable(driver);
    await checkInView(driver, `${FIRST_ROW} button`);
    assert.match(await driver.text(FIRST_ROW), /^\+300 ms[^~]*became_slower[^~]*$/);
    assert(await driver.page.$eval(`${FIRST_ROW} td:last-child`, cell => cell.offsetWidth) > 150);
  }
  await checkInView(driver, '#callers td');
  assert.match(await driver.text('#all-functions tr:nth-child(3)'), /~ noise/);
}

module.exports = {
  table_of_a_diff: checkTable,
  narrow_diff: checkTable,
  dark_diff: checkTable,

  async noise_is_neutral(driver) {
    const legend = await legendOf(driver);
    assert.strictEqual(legend[(await driver.frames())[2].color], 'Grew');
    await driver.clickText('.frame', 'steady');
    await driver.clickText('.frame', '');
    const frames = (await driver.frames()).filter(frame => frame.name.startsWith('once_'));
    assert.deepStrictEqual(frames.map(frame => legend[frame.color]), Array(20).fill('Unchanged'));
  },

  async source_that_moved(driver) {
    await driver.click('#view-source');
    assert.deepStrictEqual(await linesOf(driver),
      [['75.0% 750 ms 10', '25.0% 250 ms 12'], ['75.0% 750 ms 12 statement_10();', '25.0% 250 ms 14 statement_12();']]);
    assert.match(await driver.text('.side'), /^Old[^]*text is left out/);
  },

  async source_that_stayed(driver) {
    await driver.click('#view-source');
    assert.deepStrictEqual(await linesOf(driver), Array(2).fill(['75.0% 750 ms 10 statement_10();', '25.0% 250 ms 12 statement_12();']));
  },

  async threads_of_a_diff(driver) {
    assert.match(await driver.text('.row.thread'), /busier\s+26\.8% → 60\.4%/);
    await driver.click('.row.thread input');
    assert.match(await driver.text('#comparison'), /^Functions are compared/);
  },
};
