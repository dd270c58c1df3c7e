// The processes and threads, each with a box that chooses it and its share of the range.
'use strict';

/** @typedef {{label: string, threads: number[], row: HTMLElement, box: HTMLInputElement, share: HTMLElement}} ThreadRow */
/** @type {ThreadRow[]} */
const threadRows = [];

/** @param {string} label @param {number[]} threads @param {string} kind */
function addThreadRow(label, threads, kind) {
  const box = Object.assign(element('input', ''), {type: 'checkbox', ariaLabel: label}), share = element('span', 'quiet share');
  /** @param {Uint8Array} chosen @param {boolean} isChosen */
  const choose = (chosen, isChosen) => {
    for (const thread of threads) chosen[thread] = +isChosen;
    chooseThreads(chosen);
  };
  box.onchange = () => choose(chosenThreads().slice(), box.checked);
  const name = link(label, () => choose(new Uint8Array(data.threads.length), true), `only-${threadRows.length}`);
  name.title = 'Show only this';
  const row = byId('threads').appendChild(element('div', `row ${kind}`, element('div', '', box, name, share)));
  threadRows.push({label, threads, row, box, share});
}

// The rows keep the order of the whole trace, so that a track stays under the pointer.
function startThreads() {
  const sums = new Float64Array(data.threads.length);
  const isOfMeasure = measuredBy(data.unit);
  cellStacks.forEach((stack, cell) => { if (isOfMeasure(stack)) sums[data.stackThreads[stack]] += data.cellWeights[cell]; });
  /** @param {number[]} threads */
  const weigh = threads => threads.reduce((sum, thread) => sum + sums[thread], 0);
  const all = [...sums.keys()].sort((a, b) => sums[b] - sums[a]);
  /** @type {Map<string, number[]>} */
  const processes = new Map(data.threads.map(([process]) => [process, []]));
  for (const thread of all) processes.get(data.threads[thread][0])?.push(thread);
  if (processes.size > 1) addThreadRow('All processes', all, 'all');
  for (const [process, threads] of [...processes].sort((a, b) => weigh(b[1]) - weigh(a[1]))) {
    addThreadRow(process, threads, 'process');
    for (const thread of threads.length > 1 ? threads : []) addThreadRow(data.threads[thread][1], [thread], 'thread');
  }
  byId('timeline-title').textContent = data.intervalNs ? 'Timeline' : 'Processes and threads';
  byId('range').hidden = byId('readout').hidden = !data.intervalNs;
}

const drawChosenThreads = cached(() => [state.threads], () => {
  const chosen = chosenThreads();
  for (const {box, threads} of threadRows) {
    box.checked = threads.every(thread => chosen[thread]);
    box.indeterminate = !box.checked && threads.some(thread => chosen[thread]);
  }
});

// A share is of all the threads, also those that are not ticked.
const drawShares = cached(() => [stackWeights()], () => {
  const sums = zeros(data.threads.length);
  stackWeights().sums.forEach((weight, stack) => { sums[data.stackSides[stack]][data.stackThreads[stack]] += weight; });
  const whole = sumOf(data.threads.map((_, thread) => pairAt(sums, thread)));
  for (const {share, threads} of threadRows) {
    const pair = sumOf(threads.map(thread => pairAt(sums, thread)));
    share.textContent = data.traces.map((_, side) => percent(pair[side], whole[side])).reverse().join(' → ');
  }
});

function drawThreads() {
  drawChosenThreads();
  drawShares();
}
