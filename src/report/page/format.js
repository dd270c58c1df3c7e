// Words, colours and elements. Names come from the profiled program, so they only ever become text nodes.
'use strict';

/** @typedef {[number, number]} Pair The new profile's weight, and the old one's. */

// Each colour has a contrast of over 4.5:1 with the dark text on it, in either theme.
const KINDS = [['Program', '#ffb070'], ['Python, Java or JS', '#9bdc96'], ['Library', '#f3dc7a'],
  ['System library', '#ddcdb8'], ['Kernel', '#a3cdf5'], ['Marker or group', '#d6d6d6']];
const CHANGES = {new: ['New', '#ff8f85'], grew: ['Grew', '#ffbdb5'], same: ['Unchanged', '#e0e0e0'],
  shrank: ['Shrank', '#bcd7fa'], gone: ['Gone', '#86b6f7']};
const MATCH = ['Match', '#dcb0ff'];

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {...(Node|string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** @param {string} text @param {() => void} act @param {string} id It keeps the focus when it is drawn again. */
function link(text, act, id) {
  return Object.assign(element('button', 'link', text), {onclick: act, id});
}

/** @param {HTMLElement} place @param {string[][]} entries Each a name and a colour. */
function drawLegend(place, entries) {
  place.replaceChildren(...entries.map(([name, color]) => {
    const entry = element('span', '', name);
    entry.style.background = color;
    return entry;
  }));
}

/** @param {number} id */
const nameOf = id => id ? data.shortNames[id] || data.names[id] : 'all';
/** @param {number} id */
const moduleOf = id => data.names[data.modules[id] ?? 0];
/** @param {number} number */
const counted = number => Math.round(number).toLocaleString('en');
/** @param {number} part @param {number} whole */
const percent = (part, whole) => `${(100 * part / (whole || 1)).toFixed(1)}%`;

/** @param {number} weight */
function amount(weight) {
  if (data.isTime) return weight >= 1e9 ? `${(weight / 1e9).toFixed(2)} s` : `${(weight / 1e6).toFixed(1)} ms`;
  if (!data.isBytes) return counted(weight);
  const power = [1, 2, 3, 4].filter(step => weight >= 1000 * 1024 ** (step - 1)).length;
  return `${(weight / 1024 ** power).toFixed(power && 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

// The rules for a diff are those of format_diff.c.
const isByShare = () => Math.abs(weights().whole[0] - weights().whole[1]) > 0.1 * weights().whole[1];

/** @param {Pair} pair @returns {keyof typeof CHANGES} */
function judgeChange([now, before]) {
  const {whole, samples} = weights(), change = now - before;
  if (!now !== !before) return now ? 'new' : 'gone';
  const shares = [now / (whole[0] || 1), before / (whole[1] || 1)], shareChange = shares[0] - shares[1];
  let variance = 0, shareVariance = 0;
  [now, before].forEach((weight, side) => {
    const count = samples[side] || 1, share = shares[side];
    variance += weight * whole[side] / count + (0.03 * weight) ** 2;
    shareVariance += share * (1 - share) / count + (0.03 * Math.min(share, 1 - share)) ** 2;
  });
  const hasMoved = Math.abs(change) > Math.max(3 * Math.sqrt(variance), 0.005 * Math.max(...whole));
  const hasShareMoved = Math.abs(shareChange) > Math.max(3 * Math.sqrt(shareVariance), 0.005) && shareChange * change > 0;
  return !hasMoved || (isByShare() && !hasShareMoved) ? 'same' : change > 0 ? 'grew' : 'shrank';
}

/** @param {Pair} pair */
function figures([now, before]) {
  const {whole} = weights(), shown = `${percent(now, whole[0])}, ${amount(now)}`;
  if (!isDiff()) return shown;
  return `${percent(before, whole[1])}, ${amount(before)} → ${shown} (${now < before ? '−' : '+'}${amount(Math.abs(now - before))})`;
}

/** @param {(string|Node)[]} cells @param {number} numbers How many of the first cells are figures. @param {'td'|'th'} tag */
const tableRow = (cells, numbers, tag = 'td') =>
  element('tr', '', ...cells.map((cell, index) => element(tag, index < numbers ? 'number' : '', cell)));
