// node page_answers.js BROWSER QUESTIONS: answers the questions of shared_cases.py as a person would, by the page's
// controls and what it then shows. Both are JSON, by the name of the case.
'use strict';
const {withBrowser} = require('./page_driver');

const rowsOf = ({page}, table) => page.$$eval(`${table} tr:has(td button)`, rows => rows.map(row => [
  [...row.querySelectorAll('.number')].map(cell => cell.textContent).join(' ').replace('−', '-'),
  row.querySelector('button').textContent, row.querySelector('.mark')?.textContent ?? '']));

async function choose(driver, choices) {
  for (const field of ['from', 'to']) if (field in choices) await driver.fill(`#${field}`, choices[field]);
  if (choices.pid) await driver.clickText('.row.process button', `${choices.pid}( .*)?`);
  if (choices.thread) await driver.clickText('.row.thread button', `${choices.thread}( .*)?`);
  if (choices.frames) await driver.select('#frames', choices.frames);
  if (choices.function) {
    await driver.search(choices.function);
    await driver.clickText('#match-list button', choices.function);
  }
}

async function table(driver, {sort}) {
  await driver.click('#view-functions');
  if (sort === 'total') await driver.click('#sort-total');
  return {shown: await driver.text('header'), comparison: await driver.text('#comparison'), rows: await rowsOf(driver, '#all-functions')};
}

async function graph(driver) {
  const rows = [];
  for (const {top} of (await driver.frames()).slice(1)) {
    await driver.point(`.frame:nth-child(${rows.length + 2})`);
    rows.push([top / 18, ...(await driver.text('#detail')).match(/^([\d.]+)%.*? · (\w+)/).slice(1)]);
  }
  return rows;
}

const QUESTIONS = {
  functions: table,
  changes: table,
  graph,

  async inverted(driver) {
    await driver.click('#invert');
    return graph(driver);
  },

  // The text has neither the change nor the verdict here, and all in one row what the page has on two lines.
  async calls(driver, {function: name}) {
    const own = (await driver.text('#calls')).match(/^(Total|Self) .*/gm).join(' ').match(/[\d.]+%, [\d.]+ m?s/g).join(' ').replaceAll(',', '');
    const tables = await Promise.all(['#callers', '#callees'].map(id => rowsOf(driver, id)));
    return [[[own, name, '']], ...tables.map(rows => rows.map(([figures, callee]) => [figures.replace(/^[-+]\S+ \w+ /, ''), callee, '']))];
  },

  async lines(driver) {
    await driver.click('#view-source');
    const rows = await driver.page.$$eval('#source tr:has(.amount)', all => all.map(row => [...row.cells].map(cell => cell.textContent)));
    return rows.map(([self, total, line]) => [self.replace(/^\S+ /, '') || '0.0 ms', total.split(' ')[0], line]);
  },

  // A process with one thread has one row.
  threads: ({page}) => page.$$eval('.row.thread, .row.process:not(:has(+ .thread))', rows =>
    rows.map(row => [row.querySelector('.share').textContent, row.querySelector('button').textContent.replace(/\].*/, ']')])
      .filter(([share]) => share !== '0.0%')),

  async moment(driver, {from, to}) {
    await driver.page.focus('.track');
    for (let left = 250; left && !(await driver.text('#readout')).startsWith(`${from} to ${to} s`); left--) await driver.page.keyboard.press('ArrowRight');
    return (await driver.text('#readout')).match(/ · (\S+ m?s) · ([\d.]+%) in (\S+)/).slice(1);
  },
};

withBrowser(process.argv[2], false, async withPage => {
  const answers = {};
  for (const [name, {page, question, choices}] of Object.entries(JSON.parse(process.argv[3]))) {
    await withPage(page, 1280, async driver => {
      await choose(driver, choices);
      answers[name] = {answer: await QUESTIONS[question](driver, choices)};
    }).catch(error => { answers[name] = {error: error.stack}; });
  }
  console.log(JSON.stringify(answers));
});
