// Words, colours and elements. Names come from the profiled program, so they only ever become text nodes.
'use strict';

/** @typedef {[number, number]} Pair The new profile's weight, and the old one's. */

// Each colour has a contrast of over 4.5:1 with the dark text on it, in either theme.
const KINDS = [['Program', '#ffb070'], ['Script or bytecode', '#86d680'], ['Library of script or bytecode', '#cbeac4'],
  ['Library', '#f3dc7a'], ['System library', '#ddcdb8'], ['Kernel', '#a3cdf5'], ['Marker or group', '#d6d6d6']];
const LABEL_KIND = KINDS.length - 1;
const CHANGES = {new: ['New', '#ff8f85'], grew: ['Grew', '#ffbdb5'], same: ['Unchanged', '#e0e0e0'],
  shrank: ['Shrank', '#bcd7fa'], gone: ['Gone', '#86b6f7']};
// In the order of wait_reason.h.
const REASONS = [['running', '#f08a3c'], ['run queue', '#e9cf4a'], ['lock', '#f2706b'], ['interpreter lock', '#f5a3d0'], ['network', '#5fc9b0'],
  ['disk', '#b99a6b'], ['sleep', '#7fb0e0'], ['idle', '#d6d6d6'], ['other', '#9a9fb5']];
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
/** @param {number} count @param {string} noun */
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} number @param {number} decimals As printf, and so the text, rounds: an exact half goes to the even digit. */
function fixed(number, decimals) {
  const isHalf = Math.abs(number) * 2 ** (decimals + 1) % 2 === 1, scale = 10 ** decimals;
  return (isHalf ? 2 * Math.round(number * scale / 2) / scale : number).toFixed(decimals);
}

/** @param {number} part @param {number} whole */
const percent = (part, whole) => `${fixed(100 * part / (whole || 1), 1)}%`;

/** @param {number} weight As text_of_weight() has it. */
function amount(weight, isTime = Boolean(data.isTime)) {
  if (isTime) return weight >= 999.5e6 ? `${fixed(weight / 1e9, 2)} s` : `${fixed(weight / 1e6, weight >= 1e8 ? 0 : 1)} ms`;
  if (!isOfBytes()) return counted(weight);
  const power = [1, 2, 3, 4].filter(step => weight >= 1000 * 1024 ** (step - 1)).length;
  return `${fixed(weight / 1024 ** power, power && 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

/** @param {Pair} pair */
function figures(pair) {
  const {whole} = weights(), [now, before] = pair.map((weight, side) => `${percent(weight, whole[side])}, ${amount(weight)}`);
  return isDiff() ? `${before} → ${now} (${[changeText(pair), markOf(pair)].filter(Boolean).join(' ')})` : now;
}

/** @param {number} weight @param {number} whole For a table, which may put its two parts on two lines. */
const figure = (weight, whole) => element('span', '', percent(weight, whole), ' ', element('span', 'amount', amount(weight)));

/** @param {(string|Node)[]} cells @param {number} numbers How many of the first cells are figures. @param {'td'|'th'} tag */
const tableRow = (cells, numbers, tag = 'td') =>
  element('tr', '', ...cells.map((cell, index) => element(tag, index < numbers ? 'number' : '', cell)));

/** @param {number} id A function's name as tables show it, and under that its whole name. */
const functionTitle = id => [element('h2', '', nameOf(id), ' ', element('span', 'quiet', moduleOf(id))),
  ...data.shortNames[id] ? [element('p', 'quiet whole-name', data.names[id])] : []];

/** @param {Element} pane @param {Element|null} row Scrolls the pane alone, and only if the row is out of its sight. */
function revealRow(pane, row) {
  if (!row) return;
  const {top, height} = pane.getBoundingClientRect(), place = row.getBoundingClientRect(), margin = 2 * place.height;
  if (place.top < top + margin || place.bottom > top + height - margin) pane.scrollTop += place.top - top - (height - place.height) / 2;
}
