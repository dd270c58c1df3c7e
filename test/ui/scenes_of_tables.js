// Scenes for the table of functions and the source.
'use strict';
const assert = require('assert');
const {checkReadable, checkInView} = require('./scene_checks');

const FIRST_ROW = '#all-functions tr:nth-child(2)';

async function scrollTable(driver) {
  await driver.page.$eval('#all-functions tr:nth-child(120)', row => row.scrollIntoView({block: 'center'}));
  await driver.settle();
}

async function checkSorting(driver) {
  for (const [column, first] of [['total', /main/], ['function', /function_number_0/], ['self', /short_one/]]) {
    await scrollTable(driver);
    await checkInView(driver, `#sort-${column}`);
    await driver.click(`#sort-${column}`);
    assert.match(await driver.text(FIRST_ROW), first);
    await checkInView(driver, FIRST_ROW);
  }
}

async function checkOpening(driver, name) {
  await driver.click('#view-flame');
  await driver.clickText('.frame', 'all');
  await driver.clickText('.frame', name);
  await driver.click('#view-functions');
  assert.match(await driver.text('#calls h2'), new RegExp(`^${name} `));
  assert.match(await driver.text('tr.chosen'), new RegExp(name));
  await checkInView(driver, 'tr.chosen');
  await driver.click('#view-source');
  assert.match(await driver.text('#source h2'), new RegExp(`^${name} `));
  await checkInView(driver, '.hottest');
}

module.exports = {
  async a_frame_opens_its_function(driver) {
    await driver.click('#view-source');
    assert.match(await driver.text('#source h2'), /^short_one/);
    await checkOpening(driver, 'rare');
    await checkOpening(driver, 'long_one');
    assert.match(await driver.text('.hottest'), /57\.4%.*statement_240/);
    await driver.reload();
    await checkInView(driver, '.hottest');
  },

  async a_namesake(driver) {
    await driver.click('#view-source');
    assert.match(await driver.text('#source'), /may be another file than the one that ran/);
  },

  async sorting_shows_the_top(driver) {
    await driver.click('#view-functions');
    await checkSorting(driver);
  },

  async narrow_table(driver) {
    await driver.click('#view-functions');
    await checkReadable(driver);
    assert(await driver.page.$eval(FIRST_ROW, row => row.offsetHeight) < 40);
    await checkSorting(driver);
    await scrollTable(driver);
    await driver.click('#all-functions tr:nth-child(120) button');
    for (const selector of ['tr.chosen', '#calls h2', '#callers td']) await checkInView(driver, selector);
    await checkOpening(driver, 'long_one');
  },
};
