// The lines of the chosen function, with the weight of each. A line of one run need not be that line of another, so each
// side of a diff is shown by itself.
'use strict';

const NEAR_LINES = 6; // As many as page_source.c embeds.

/** @typedef {Map<number, {self: number, total: number}>} Lines By number. */

/** @param {ReturnType<typeof lineWeightsOf>} sums @param {number} side The lines of each file, the heaviest file first. */
function filesOf({selves, totals}, side) {
  /** @type {Map<number, Lines>} */
  const files = new Map();
  for (const [frame, total] of [...totals].sort((a, b) => b[1][side] - a[1][side])) {
    const file = data.files[frame], weight = {self: selves.get(frame)?.[side] ?? 0, total: total[side]};
    if (file && weight.total) files.set(file, (files.get(file) ?? new Map()).set(data.lines[frame], weight));
  }
  return [...files];
}

/** @param {number} file @param {Lines} lines @param {number} side */
function sourceNote(file, lines, side) {
  if (!data.hasSource) return 'The text is not in this page. Make it with --source to embed that.';
  if (data.source[`${file}:changed:${side}`]) {
    return side ? 'The text is left out, since the file may have changed since the old run\'s code was made.'
      : 'This file is newer than the trace, so its lines may have moved.';
  }
  if (data.source[`${file}:doubt`]) return 'This may be another file than the one that ran. Give its folder with --source-dir.';
  return [...lines.keys()].some(line => `${file}:${line}` in data.source) ? '' : 'This file was not found. Give its folder with --source-dir.';
}

/** @param {number} file @param {Lines} lines The hottest first. @param {number} side @param {number} whole The function's weight. */
function sourceTable(file, lines, side, whole) {
  const hasText = data.hasSource && !(side && data.source[`${file}:changed:${side}`]), numbers = new Set(lines.keys()), [hottest] = numbers;
  for (const line of hasText ? lines.keys() : []) {
    for (let near = line - NEAR_LINES; near <= line + NEAR_LINES; near++) if (`${file}:${near}` in data.source) numbers.add(near);
  }
  const rows = [...numbers].sort((a, b) => a - b).flatMap((line, index, sorted) => {
    const {self = 0, total = 0} = lines.get(line) ?? {};
    const row = tableRow([self ? figure(self, whole) : '', total ? figure(total, whole) : '', String(line),
      element('span', 'code', hasText ? data.source[`${file}:${line}`] ?? '' : '')], 3);
    row.classList.toggle('warm', total >= whole / 10);
    row.classList.toggle('hottest', line === hottest);
    return hasText && index && sorted[index - 1] + 1 < line ? [tableRow(['', '', '…', ''], 3), row] : [row];
  });
  return [element('p', 'quiet', sourceNote(file, lines, side)),
    element('table', '', tableRow(['Self', 'Total', 'Line', data.names[file]], 3, 'th'), ...rows)];
}

/** @param {ReturnType<typeof lineWeightsOf>} sums @param {number} side */
function sourceOfSide(sums, side) {
  const weight = sumOf([...sums.totals.values()])[side], files = filesOf(sums, side);
  const about = !weight ? 'This function has no samples here.'
    : `${percent(weight, weights().whole[side])} of all, ${amount(weight)}. ${files.length ? 'A line\'s shares are of that.'
      : 'The trace has no lines for this function. Build with -g, or run tperf symbolize.'}`;
  return [element('p', '', ...isDiff() ? [element('b', '', side ? 'Old: ' : 'New: ')] : [], about),
    element('section', '', ...files.flatMap(([file, lines]) => sourceTable(file, lines, side, weight)))];
}

// The function with the most weight of its own, of the user's if any of those has lines.
function hottestWithLines() {
  const {self, total, ids} = functionWeights(), haveLines = new Set(data.files.flatMap((file, frame) => file ? [data.bases[frame] || frame] : []));
  return sortByRanks(ids, id => [+haveLines.has(id), +(data.owners[id] > 0), ...ranksOf(pairAt(self, id)), total[0][id]])[0];
}

const drawLines = cached(() => [weights(), state.chosen], () => {
  const id = +state.chosen || hottestWithLines(), sums = lineWeightsOf(id, weightsOfFunction(id).nodes);
  const sides = data.traces.map((_, side) => element('div', 'side', ...sourceOfSide(sums, side))).reverse();
  byId('source').replaceChildren(...functionTitle(id), element('div', 'sides', ...sides));
  showHottestLines();
});

function showHottestLines() {
  for (const pane of byId('source').querySelectorAll('section')) revealRow(pane, pane.querySelector('.hottest'));
}

/** @param {boolean} isNewChoice */
function drawSource(isNewChoice) {
  drawLines();
  if (isNewChoice) showHottestLines();
}
