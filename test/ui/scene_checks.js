// What the scenes ask of a page.
'use strict';
const assert = require('assert');

const near = (value, wanted, margin = 6) => assert(Math.abs(value - wanted) <= margin, `${value} is not near ${wanted}`);
const widthOf = async (driver, name) => (await driver.frame(name))?.width ?? 0;

// Runs in the page: each visible text with too little contrast, or outside the window.
function findUnreadable() {
  const light = color => color.match(/[\d.]+/g).slice(0, 3).map(part => part / 255)
    .map(part => part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4)
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const texts = [...document.querySelectorAll('body *')].filter(each => each.checkVisibility() &&
    [...each.childNodes].some(node => node.nodeType === Node.TEXT_NODE && node.data.trim()));
  return texts.length < 10 ? ['nothing is shown'] : texts.filter(each => {
    let behind = each;
    while (getComputedStyle(behind).backgroundColor === 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
    const ratio = light(getComputedStyle(each).color) / light(getComputedStyle(behind).backgroundColor);
    const isCut = !each.matches('.frame') && each.clientWidth && each.scrollWidth > each.clientWidth + 1;
    return Math.max(ratio, 1 / ratio) < 4.5 || each.getBoundingClientRect().right > innerWidth || isCut;
  }).map(each => each.outerHTML);
}

const checkReadable = async driver => assert.deepStrictEqual(await driver.page.evaluate(findUnreadable), []);

// Whether it is what a click on its first line would hit, so within the window and under nothing.
async function checkInView(driver, selector) {
  assert(await driver.page.$eval(selector, found => {
    const [{left, top, width}] = found.getClientRects();
    return found.contains(document.elementFromPoint(left + width / 2, top + 7));
  }), `${selector} is out of view`);
}

// By colour, what the legend calls it.
const legendOf = async ({page}) =>
  Object.fromEntries(await page.$$eval('#legend span', all => all.map(each => [each.style.backgroundColor, each.textContent])));

module.exports = {near, widthOf, checkReadable, checkInView, legendOf};
