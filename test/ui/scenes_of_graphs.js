// Scenes for the flame graph's zoom, its keys and the search.
'use strict';
const assert = require('assert');
const {near, widthOf} = require('./scene_checks');

const namesOf = async driver => (await driver.frames()).map(frame => frame.name);

async function wholeOf(driver) {
  await driver.point('.frame');
  return parseFloat(await driver.text('#detail'));
}

// The lighter of the frames with this name.
async function clickLast(driver, name) {
  await driver.click(`.frame:nth-child(${(await namesOf(driver)).lastIndexOf(name) + 1})`);
}

// Runs in the page: clicks on frames and changes of the graph, in an order that a seed fixes. Returns what went wrong.
function wander(steps) {
  let seed = 1;
  const pick = choices => choices[(seed = seed * 48271 % 0x7fffffff) % choices.length];
  const zoomedWeight = () => String(zoomedFrame().weight);
  for (let step = 0; step < steps; step++) {
    const before = [zoomedWeight(), location.hash], action = pick(['frame', 'frame', 'invert', 'frames']), select = document.getElementById('frames');
    if (action === 'frame') pick(document.querySelectorAll('.frame')).click();
    if (action === 'invert') document.getElementById('invert').click();
    if (action === 'frames') Object.assign(select, {value: pick(select.options).value}).dispatchEvent(new Event('change'));
    if (!document.getElementById('empty').hidden || (action !== 'frame' && zoomedWeight() !== before[0])) return [action, ...before, zoomedWeight()];
  }
  return [];
}

module.exports = {
  async any_change_keeps_the_call(driver) {
    assert.deepStrictEqual(await driver.page.evaluate(wander, 150), []);
  },

  async frames_keep_the_call(driver) {
    await clickLast(driver, 'leaf');
    const zoomed = await driver.frames();
    assert.match(await driver.text('#detail'), /^15\.0%.* leaf/);
    for (const [control, value] of [['#frames', 'all'], ['#invert'], ['#frames', 'native'], ['#invert']]) {
      await (value ? driver.select(control, value) : driver.click(control));
      if (value === 'all') assert.match(await driver.text('#detail'), / · leaf \(/);
      assert.strictEqual(await wholeOf(driver), 15);
      assert(!(await namesOf(driver)).some(name => /heavy|other|take_gil/.test(name)));
    }
    await driver.select('#frames', 'language');
    assert.deepStrictEqual(await driver.frames(), zoomed);
    await driver.select('#frames', 'all');
    await driver.clickText('.frame', 'add');
    await driver.select('#frames', 'language');
    assert.match(await driver.text('#detail'), /^5\.0%.* leaf .* within the zoom on add/);
    await driver.clickText('.frame', 'light');
    assert.match(await driver.text('#detail'), /^29\.0%.* light/);
  },

  async inverted_frames_keep_the_call(driver) {
    await driver.select('#frames', 'all');
    await driver.click('#invert');
    await driver.clickText('.frame', 'take_gil');
    for (const [control, value] of [['#frames', 'language'], ['#invert'], ['#frames', 'native'], ['#frames', 'all']]) {
      await (value ? driver.select(control, value) : driver.click(control));
      assert.strictEqual(await wholeOf(driver), 21);
      assert(!(await namesOf(driver)).includes('light'));
    }
    await driver.clickText('.frame', 'all');
    assert.strictEqual(await wholeOf(driver), 100);
  },

  async zoom_that_a_filter_cut(driver) {
    await driver.clickText('.frame', 'other');
    await driver.fill('#to', 0.1);
    assert.strictEqual(await widthOf(driver, 'light'), 100);
    await driver.click('#invert');
    assert(await widthOf(driver, 'light') === 100 && !await driver.frame('heavy'));
  },

  async resting_pointer(driver) {
    await driver.clickText('.frame', 'main');
    for (const [key, name] of [['ArrowDown', 'load'], ['ArrowRight', 'serve'], ['ArrowRight', 'spike']]) {
      await driver.press(key);
      await driver.settle();
      await driver.settle();
      assert.match(await driver.text('#detail'), new RegExp(` · ${name} `));
    }
    await driver.point('.frame');
    assert.match(await driver.text('#detail'), / · all$/);
    await driver.page.mouse.move(0, 0);
    assert.match(await driver.text('#detail'), / · spike /);
    await driver.click('#view-functions');
    assert.match(await driver.text('#calls h2'), /^spike/);
  },

  async search_in_what_is_shown(driver) {
    for (const [text, answer] of [['alloc', /^5\.0%.* in 2 functions\.\s*$/], ['allocator', /^No function[^.]*\.\s*$/],
      ['vector<…>::push', /^80\.0%/], ['std::vector<int, std::allocator<int> >::push_back(int const&)', /^80\.0%/],
      ['[mx]alloc', /^5\.0%.* regular expression/], ['int.*const', /^No function.* read as a regular expression/], ['alloc(', /Nor is it a valid/]]) {
      await driver.search(text);
      assert.match(await driver.text('#matched'), answer);
    }
  },

  async search_tells_of_folded_frames(driver) {
    await driver.search('take_gil');
    assert.match(await driver.text('#matched'), /^1\.0%.* folded away, 21\.0%, 210 ms matched/);
    await driver.click('#unfold-matches');
    assert.match(await driver.text('#matched'), /^21\.0%, 210 ms matched, in 1 function\.\s*$/);
  },

  async matches_among_narrow_frames(driver) {
    const marked = () => driver.page.$$eval('.frame', all => all.filter(frame => frame.style.backgroundImage.includes('gradient')).map(frame => frame.textContent));
    await driver.search('malloc');
    assert.deepStrictEqual(await marked(), []);
    for (const [text, share] of [['xalloc', 0.2], ['light_1', 27.7]]) {
      await driver.search(text);
      assert.deepStrictEqual(await marked(), ['401 more']);
      await driver.point('.has-match');
      near(parseFloat((await driver.text('#detail')).match(/401 narrow frames · ([\d.]+)% of that has a match/)[1]), share, 0);
      await driver.page.mouse.move(0, 0);
    }
    await driver.click('#invert');
    await driver.search('light_last');
    assert.deepStrictEqual(await marked(), ['401 more']);
  },
};
