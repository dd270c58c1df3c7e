// Scenes for the timeline.
'use strict';
const assert = require('assert');
const {near, widthOf} = require('./scene_checks');

const fieldsOf = ({page}) => page.evaluate(() => ['from', 'to'].map(id => document.getElementById(id).value).join(' to '));
const sharesOf = ({page}) => page.$$eval('.row.thread .share', all => all.map(share => share.textContent));

module.exports = {
  async typed_range(driver) {
    for (const [from, to] of [[2, 2.5], [3, 3.5], [0.5, 1], [3.5, 3.9]]) {
      await driver.fill('#from', from);
      await driver.fill('#to', to);
      assert.strictEqual(await fieldsOf(driver), `${from} to ${to}`);
      assert((await driver.text('#shown')).endsWith(`${from} to ${to} s`));
    }
    for (const [field, text, range] of [['#to', 2, '0 to 2'], ['#from', 1, '1 to 2'], ['#to', '', '1 to 4'], ['#to', 99, '1 to 4'],
      ['#from', 99, '3.99 to 4'], ['#to', -1, '0 to 0.01'], ['#to', 4, '0 to 4']]) {
      await driver.fill(field, text);
      assert.strictEqual(await fieldsOf(driver), range);
    }
    assert.doesNotMatch(await driver.text('#shown'), / to /);
    // A phone's keyboard makes the window smaller while one types.
    await driver.page.$eval('#from', field => { field.value = '2'; dispatchEvent(new Event('resize')); });
    assert.strictEqual(await fieldsOf(driver), '2 to 4');
  },

  async shares_follow_the_range(driver) {
    assert.deepStrictEqual(await sharesOf(driver), ['50.0%', '37.5%']);
    await driver.drag(0.8, 0.9);
    assert.deepStrictEqual(await sharesOf(driver), ['0.0%', '100.0%']);
    await driver.go(-1);
    assert.deepStrictEqual(await sharesOf(driver), ['50.0%', '37.5%']);
  },

  async axis_and_readout(driver) {
    const track = await (await driver.page.$('.track')).boundingBox();
    const ticks = await driver.page.$$eval('#axis span:not(:empty)', all => all.map(tick => [tick.textContent, tick.getBoundingClientRect().left]));
    assert(ticks.length >= 4);
    for (const [label, left] of ticks) near(left, track.x + track.width * parseFloat(label) / 4, 1.5);
    await driver.point('.track', 3.25 / 4);
    assert.match(await driver.text('#readout'), /^3\.24 to 3\.26 s · 20\.0 ms · 100\.0% in spike · All processes/);
    await driver.point('.row.thread .track', 3.25 / 4);
    assert.match(await driver.text('#readout'), /no samples · early/);
    await driver.search('spike');
    await driver.settle();
    const colors = await driver.page.$eval('.track canvas', canvas =>
      [3.1, 3.25, 3.4].map(seconds => String(canvas.getContext('2d').getImageData(seconds / 4 * canvas.width, canvas.height - 1, 1, 1).data)));
    assert(colors[0] === colors[2] && colors[0] !== colors[1], String(colors));
  },

  async tracks_by_keyboard(driver) {
    for (let left = 10; left && !await driver.page.$('.track:focus'); left--) await driver.press('Tab');
    await driver.press('End', ...Array(4).fill('PageUp'), 'ArrowRight', 'ArrowDown', 'ArrowDown', 'ArrowDown');
    assert.match(await driver.text('#readout'), /^3\.2 to 3\.22 s .* in spike · late/);
    assert.strictEqual(await driver.page.$eval('.track:focus', track => track.getAttribute('aria-valuetext')), await driver.text('#readout'));
    await driver.page.keyboard.down('Shift');
    await driver.press(...Array(4).fill('ArrowRight'));
    await driver.page.keyboard.up('Shift');
    assert.strictEqual(await fieldsOf(driver), '3.2 to 3.3');
    assert.strictEqual(await widthOf(driver, 'spike'), 100);
    await driver.press('ArrowRight', 'Enter');
    assert.strictEqual(await widthOf(driver, 'serve'), 100);
    await driver.press('Escape');
    assert.strictEqual(await fieldsOf(driver), '0 to 4');
    await driver.go(-3);
    assert.strictEqual(await fieldsOf(driver), '0 to 4');
  },
};
