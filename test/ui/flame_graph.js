// node flame_graph.js PAGE FUNCTION [SCREENSHOT]: zooms to the function, searches for it, and inverts.
'use strict';
const [file, wanted, screenshot] = process.argv.slice(2);

require('./browser').withPage(async page => {
  const frames = () => page.$$eval('.frame', all => all.map(frame => ({
    name: frame.textContent, top: frame.offsetTop, width: parseFloat(frame.style.width),
    color: frame.style.backgroundColor, isMatch: frame.classList.contains('match')})));
  await page.goto(`file://${file}`);
  const first = await frames();
  if (screenshot) await page.screenshot({path: screenshot, fullPage: true});
  await page.getByText(wanted, {exact: true}).first().click();
  const zoomed = await frames();
  await page.click('#reset');
  await page.fill('#search', wanted);
  const searched = await frames(), matched = await page.textContent('#matched');
  await page.check('#invert');
  return {first, zoomed, searched, matched, inverted: await frames(), images: await page.locator('img').count()};
});
