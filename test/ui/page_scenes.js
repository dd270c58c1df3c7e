// node page_scenes.js BROWSER SCENE=PAGE...: uses reports' pages as a person would, and prints what went wrong in
// each scene, as JSON. test_html.py names each scene's page, and recipes.py says what that is of.
'use strict';
const assert = require('assert');
const {withBrowser} = require('./page_driver');
const {near, widthOf, checkReadable, legendOf} = require('./scene_checks');

const viewOf = async ({frames, page, text}) => [await frames(), await text('#shown'), await page.evaluate(() =>
  [document.getElementById('search').value, document.getElementById('invert').checked, document.getElementById('matches').hidden])];

async function isReadable(driver, isDark) {
  assert.strictEqual(await driver.page.evaluate(() => matchMedia('(prefers-color-scheme: dark)').matches), isDark);
  for (const step of [() => driver.search('chain'), () => driver.clickText('#match-list button', 'chain'), () => driver.click('#view-source')]) {
    await step();
    await checkReadable(driver);
  }
}

const scenes = {
  ...require('./scenes_of_diffs'),
  ...require('./scenes_of_graphs'),
  ...require('./scenes_of_tables'),
  ...require('./scenes_of_time'),

  async says_what_it_shows(driver) {
    assert.match(await driver.text('header'), /two\.pftrace[^]*sh -c .*known chain 600[^]*no samples lost[^]*\d+ samples · \d+ ms of cpu-clock/);
    near(await widthOf(driver, 'chain'), 75);
    assert.match(await driver.text('#legend'), /Program[^]*System library/);
    assert.notStrictEqual((await driver.frame('chain')).color, (await driver.frame('__libc_start_call_main')).color);
  },

  async history(driver) {
    const views = [await viewOf(driver)];
    for (const step of [() => driver.clickText('.frame', 'chain'), () => driver.search('inner'), () => driver.click('#invert'), () => driver.drag(0.1, 0.4)]) {
      await step();
      views.push(await viewOf(driver));
      assert.notDeepStrictEqual(views.at(-1), views.at(-2));
    }
    await driver.reload();
    for (const [steps, index] of [[-1, 3], [-1, 2], [-1, 1], [-1, 0], [3, 3], [1, 4]]) {
      await driver.go(steps);
      assert.deepStrictEqual(await viewOf(driver), views[index]);
    }
    await driver.open(await driver.address());
    assert.deepStrictEqual(await viewOf(driver), views[4]);
    await driver.open(`${(await driver.address()).split('#')[0]}#view=none&zooms=9999999.x-7777777&chosen=-1&range=z&threads=but.77&skip=999&sort=x`);
    assert.match(await driver.text('#empty'), /within the zoom/);
    await driver.click('#reset');
    assert(await driver.frame('all'));
  },

  async zoom_stays(driver) {
    await driver.clickText('.frame', 'expression');
    await driver.search('spin');
    await driver.press('Escape');
    assert.strictEqual(await widthOf(driver, 'expression'), 100);
    await driver.click('#invert');
    assert(await driver.frame('expression') && !await driver.frame('chain'));
    await driver.click('#invert');
    assert.strictEqual(await widthOf(driver, 'expression'), 100);
    await driver.click('#reset');
    near(await widthOf(driver, 'expression'), 25);
  },

  async search(driver) {
    for (const [text, share] of [['expression ', 25], ['^(chain|expression)$', 99], ['libc.so', 99], ['OUTER', 75]]) {
      await driver.search(text);
      near(parseFloat(await driver.text('#matched')), share);
      assert.match(await driver.text('#match-list'), /\w/);
    }
    await driver.search('c++(');
    assert.match(await driver.text('#matched'), /No function/);
  },

  async functions_and_source(driver) {
    await driver.click('#view-functions');
    const first = () => driver.text('#all-functions tr:nth-child(2) td:last-child');
    assert.match(await first(), /^spin/);
    await driver.click('#sort-total');
    assert.doesNotMatch(await first(), /^(recurse|expression)/);
    await driver.clickText('#all-functions button', 'recurse');
    assert.match(await driver.text('#callers'), /7\d\.\d%.*inner/);
    assert.match(await driver.text('#callees'), /7\d\.\d%.*spin/);
    await driver.clickText('#callees button', 'spin');
    await driver.click('#open-source');
    assert.match(await driver.text('#source .warm'), /(9\d|100)\.\d%[^]*sink \+= i/);
  },

  async source_is_private(driver) {
    assert.doesNotMatch(await driver.page.evaluate('JSON.stringify(data)'), /sink \+= i/);
    await driver.search('spin');
    await driver.clickText('#match-list button', 'spin');
    await driver.click('#view-source');
    assert.match(await driver.text('#source'), /--source[^]*frames\.h[^]*(9\d|100)\.\d%/);
  },

  async filters(driver) {
    await driver.drag(0.85, 0.95);
    assert(await widthOf(driver, 'expression') > 95 && !await driver.frame('chain'));
    await driver.click('#view-functions');
    assert.doesNotMatch(await driver.text('#all-functions'), /outer/);
    await driver.clickText('#threads button', 'known .* chain 600');
    assert.match(await driver.text('#empty'), /No samples pass these filters: 1 of \d threads, [\d.]+ to [\d.]+ s/);
    await driver.drag(0.5, 0.5);
    assert.match(await driver.text('#all-functions'), /outer/);
    assert.doesNotMatch(await driver.text('#all-functions'), /expression/);
    await driver.click('#clear');
    assert.match(await driver.text('#all-functions'), /expression/);
  },

  async keyboard(driver) {
    const seen = new Set(), detail = () => driver.text('#detail');
    while (await driver.page.evaluate(() => document.activeElement.id) !== 'graph') await driver.press('Tab');
    const moves = async key => {
      const before = await driver.page.evaluate('focusPath.join()');
      await driver.page.keyboard.press(key);
      return before !== await driver.page.evaluate('focusPath.join()');
    };
    for (let depth = 0, goesOn = true; goesOn;) {
      seen.add((await detail()).split(' · ')[1]);
      if (await moves('ArrowDown')) depth++;
      else while (!await moves('ArrowRight') && (goesOn = --depth > 0)) await moves('ArrowUp');
    }
    assert.strictEqual(seen.size, 1 + await driver.page.evaluate('functionWeights().ids.length'));
    await driver.press('Home', ...Array(4).fill('ArrowDown'), 'ArrowRight', 'Enter');
    assert.strictEqual(await widthOf(driver, 'expression'), 100);
    await driver.press('f');
    assert.match(await driver.text('#callers'), /main/);
  },

  narrow: driver => isReadable(driver, false),
  dark: driver => isReadable(driver, true),

  async a_compiler(driver) {
    const scroll = top => driver.page.$eval('#graph', (graph, to) => to === undefined ? graph.scrollTop : (graph.scrollTop = to), top);
    await driver.click('#invert');
    near((await driver.frames()).filter(frame => frame.top === 18).reduce((sum, frame) => sum + frame.width, 0), 100, 0.5);
    for (let count = 0; count < 40 && (await driver.frames()).some(frame => frame.top === 18 && / more$/.test(frame.name)); count++) {
      await driver.clickText('.frame[style*="top: 18px"]', '\\d+ more');
    }
    assert((await driver.frames()).every(frame => frame.top !== 18 || !/ more$/.test(frame.name)));
    await driver.click('#invert');
    await driver.clickText('.frame', 'main');
    await scroll(600);
    await driver.settle();
    assert((await driver.frames()).some(frame => frame.top > 900));
    await driver.click('#reset');
    assert.strictEqual(await scroll(), 0);
  },

  async a_diff(driver) {
    const legend = await legendOf(driver);
    const changes = await Promise.all(['first_step', 'second_step', 'search', 'chain'].map(async name => legend[(await driver.frame(name)).color]));
    assert.deepStrictEqual(changes, ['Gone', 'Grew', 'New', 'Unchanged']);
    assert.match(await driver.text('h1'), /old\.pftrace → new\.pftrace/);
    await driver.search('first_step');
    assert.match(await driver.text('#matched'), /→ 0\.0%.*\(−[23]\d\d ms\)/);
    await driver.clickText('.frame', 'second_step');
    await driver.select('#widths', 'old');
    assert(await widthOf(driver, 'second_step') === 100 && /Gone/.test(await driver.text('#legend')));
  },

  async python(driver) {
    assert(!await driver.frame('_PyEval_EvalFrameDefault'));
    await driver.clickText('.frame', 'leaf');
    await driver.page.mouse.move(0, 0);
    await driver.select('#frames', 'all');
    await driver.page.$eval('#graph', graph => { graph.scrollTop = 0; });
    await driver.settle();
    assert(await driver.frame('_PyEval_EvalFrameDefault'));
    assert.strictEqual((await legendOf(driver))[(await driver.frame('_PyEval_EvalFrameDefault')).color], 'System library');
    assert.match(await driver.text('#detail'), /leaf/);
    await driver.select('#frames', 'native');
    assert(!await driver.frame('leaf'));
  },

  async waits(driver) {
    assert.match(await driver.text('#shown'), /of off-cpu/);
    await driver.search('add_to_index');
    assert(parseFloat(await driver.text('#matched')) > 1 && (await driver.page.$$('.row.thread')).length > 20);
    await driver.click('#view-waits');
    assert.match(await driver.text('#reasons'), /lock [^]*idle /);
    assert.match(await driver.text('#wait-places tr:nth-child(2)'), /ms\s+\d+\s+[\d.]+ ms\s+[\d.]+ ms\s+lock\s+add_to_index[^]*from contend[^]*woken by contend/);
    await checkReadable(driver);
    await driver.click('#long-waits-0');
    assert.match(await driver.text('#shown'), /1 of \d+ threads, [\d.]+ to [\d.]+ s/);
    assert(await widthOf(driver, 'add_to_index') > 70);
  },

  async the_wall_clock(driver) {
    assert.match(await driver.text('#track-legend'), /running[^]*sleep/);
    await driver.select('#activity', 'running');
    assert.match(await driver.text('#shown'), /[1-9].* running and 0\.0 ms waiting/);
    assert(await widthOf(driver, 'chain') > 90);
    // On a busy machine, `chain` also waits for a CPU.
    await driver.select('#activity', 'waiting');
    assert.match(await driver.text('#shown'), / 0\.0 ms running and [1-9]/);
    await driver.search('nanosleep');
    assert.match(await driver.text('#matched'), /, (19\d ms|[2-9]\d\d ms|[\d.]+ s) matched/);
  },

  async a_heap(driver) {
    assert.match(await driver.text('#shown'), /Heap, bytes not freed \(space\): [\d.]+ MiB in [\d,]+ blocks · left out: /);
    assert.match(await driver.text('#leaders'), /^Most in keeps_mapping 6\d\.\d%, [\d.]+ MiB in \d+ blocks · keeps_blocks [23]\d\./);
    assert(await widthOf(driver, 'keeps_mapping') > 55 && !await driver.frame('churn'));
    await driver.page.focus('#track-0');
    const levels = [];
    for (const key of ['PageDown', 'PageDown']) {
      await driver.page.keyboard.press(key);
      levels.push(+/([\d.]+) MiB live · keeps_mapping grew most/.exec(await driver.text('#readout'))[1]);
    }
    assert(levels[1] > 1.3 * levels[0], String(levels));
    await driver.select('#measure', 'alloc_objects');
    assert.match(await driver.text('#shown'), /blocks allocated \(alloc_objects\): [\d,]+$/);
    assert.match(await driver.text('#leaders'), /^Most in churn /);
    await checkReadable(driver);
  },

  async nothing(driver) {
    assert.match(await driver.text('#empty'), /Nothing passed .*--thread nobody/);
  },

  async hostile_names(driver) {
    assert((await driver.frames()).some(frame => frame.name.startsWith('</script><img')));
    await driver.search('img');
    await driver.click('#match-list button');
    assert(/<img/.test(await driver.text('#calls')) && !await driver.page.$('img'));
  },
};

(async () => {
  const [browser, ...pairs] = process.argv.slice(2), faults = {};
  for (const isDark of [false, true]) {
    await withBrowser(browser, isDark, async withPage => {
      for (const [scene, file] of pairs.map(pair => pair.split('=')).filter(([name]) => name.startsWith('dark') === isDark)) {
        faults[scene] = await withPage(file, scene.startsWith('narrow') ? 390 : 1280, scenes[scene]).then(() => '', error => error.stack);
      }
    });
  }
  console.log(JSON.stringify(faults));
})();
