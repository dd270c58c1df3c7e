// The processes and threads, each with a box that chooses it and a track of its activity over time.
'use strict';

const ACTIVITIES = [['Running', '#f08a3c'], ['Waiting', '#7fb0e0']];

/** @type {{box: HTMLInputElement, threads: number[]}[]} */
const threadRows = [];
/** @type {number[][]} */
let cellsByThread = [];

const intervalCount = cached(() => [], () =>
  data.cellIntervals.reduce((most, interval) => Math.max(most, interval + 1), Math.ceil(data.traces[0].durationNs / data.intervalNs)));
/** @param {number} interval */
const secondsAt = interval => (data.fromNs + interval * data.intervalNs) / 1e9;

/** @param {HTMLCanvasElement} canvas @param {number[]} threads */
function paintTrack(canvas, threads) {
  // A column of a few samples would be all noise.
  const merged = Math.ceil(intervalCount() / 250), columns = Math.ceil(intervalCount() / merged);
  const sums = ACTIVITIES.map(() => new Float64Array(columns)), context = canvas.getContext('2d');
  for (const thread of threads) {
    for (const cell of cellsByThread[thread]) {
      sums[data.stackWaits[cellStacks[cell]]][Math.floor(data.cellIntervals[cell] / merged)] += data.cellWeights[cell];
    }
  }
  const highest = Math.max(data.isTime ? merged * data.intervalNs : 1, ...sums[0].map((running, column) => running + sums[1][column]));
  Object.assign(canvas, {width: intervalCount(), height: 40});
  for (let column = 0; context && column < columns; column++) {
    let top = canvas.height;
    sums.forEach((sum, activity) => {
      const height = Math.ceil(36 * sum[column] / highest);
      context.fillStyle = ACTIVITIES[activity][1];
      context.fillRect(column * merged, top -= height, merged, height);
    });
  }
}

/** @param {number[]} range */
function showRange([first, end]) {
  const threads = byId('threads');
  threads.classList.toggle('has-range', end !== undefined);
  threads.style.setProperty('--from', `${100 * (first ?? 0) / intervalCount()}%`);
  threads.style.setProperty('--to', `${100 * (end ?? 0) / intervalCount()}%`);
  byId('from').value = String(secondsAt(first ?? 0));
  byId('to').value = String(secondsAt(end ?? intervalCount()));
}

/** @param {number} one @param {number} other Both in intervals. */
const rangeBetween = (one, other) =>
  [Math.floor(Math.min(one, other)), Math.ceil(Math.max(one, other))].map(edge => Math.min(Math.max(edge, 0), intervalCount()));

/** @param {HTMLElement} track @param {PointerEvent} down A click with no drag clears the range. */
function dragRange(track, down) {
  const {left, width} = track.getBoundingClientRect();
  /** @param {PointerEvent} now */
  const rangeTo = now => Math.abs(now.clientX - down.clientX) < 3 ? []
    : rangeBetween((down.clientX - left) / width * intervalCount(), (now.clientX - left) / width * intervalCount());
  down.preventDefault();
  track.setPointerCapture(down.pointerId);
  track.onpointermove = now => showRange(rangeTo(now));
  track.onpointerup = track.onpointercancel = now => {
    track.onpointermove = track.onpointerup = track.onpointercancel = null;
    change(now.type === 'pointerup' ? {range: rangeTo(now).join('.')} : {});
  };
}

/** @type {WeakMap<Element, () => void>} */
const painters = new WeakMap();
const trackWatcher = new IntersectionObserver(entries => entries.filter(entry => entry.isIntersecting).forEach(({target}) => {
  trackWatcher.unobserve(target);
  painters.get(target)?.();
}));

/** @param {string} label @param {number[]} threads @param {string} share @param {string} kind */
function threadRow(label, threads, share, kind) {
  const box = Object.assign(element('input', ''), {type: 'checkbox', ariaLabel: label});
  /** @param {Uint8Array} chosen @param {boolean} isChosen */
  const choose = (chosen, isChosen) => {
    for (const thread of threads) chosen[thread] = +isChosen;
    chooseThreads(chosen);
  };
  box.onchange = () => choose(chosenThreads().slice(), box.checked);
  const name = link(label, () => choose(new Uint8Array(data.threads.length), true), `only-${threadRows.length}`);
  name.title = 'Show only this';
  threadRows.push({box, threads});
  const row = element('div', `row ${kind}`, element('div', '', box, name, element('span', 'quiet', share)));
  if (!data.intervalNs) return row;
  const canvas = element('canvas', ''), track = row.appendChild(element('div', 'track', canvas));
  track.onpointerdown = event => dragRange(track, event);
  painters.set(row, () => paintTrack(canvas, threads));
  trackWatcher.observe(row);
  return row;
}

function listThreads() {
  const sums = new Float64Array(data.threads.length), rows = document.createDocumentFragment();
  cellsByThread = data.threads.map(() => []);
  cellStacks.forEach((stack, cell) => {
    cellsByThread[data.stackThreads[stack]].push(cell);
    sums[data.stackThreads[stack]] += data.cellWeights[cell];
  });
  /** @param {number[]} threads */
  const weigh = threads => threads.reduce((sum, thread) => sum + sums[thread], 0);
  const all = [...sums.keys()].sort((a, b) => sums[b] - sums[a]), whole = weigh(all);
  /** @type {Map<string, number[]>} */
  const processes = new Map(data.threads.map(([process]) => [process, []]));
  for (const thread of all) processes.get(data.threads[thread][0])?.push(thread);
  if (processes.size > 1) rows.append(threadRow('All processes', all, '', 'all'));
  for (const [process, threads] of [...processes].sort((a, b) => weigh(b[1]) - weigh(a[1]))) {
    rows.append(threadRow(process, threads, percent(weigh(threads), whole), 'process'));
    for (const thread of threads.length > 1 ? threads : []) {
      rows.append(threadRow(data.threads[thread][1], [thread], percent(sums[thread], whole), 'thread'));
    }
  }
  byId('threads').replaceChildren(rows);
}

function startThreads() {
  listThreads();
  byId('timeline-title').textContent = data.intervalNs ? 'Timeline' : 'Processes and threads';
  byId('range').hidden = !data.intervalNs;
  if (data.stackWaits.includes(1)) drawLegend(byId('track-legend'), ACTIVITIES);
  byId('from').onchange = byId('to').onchange = () => {
    const [first, end] = ['from', 'to'].map(id => Math.round((+byId(id).value * 1e9 - data.fromNs) / data.intervalNs));
    change({range: rangeBetween(first, byId('to').value ? end : Infinity).join('.')});
  };
}

const drawChosenThreads = cached(() => [state.threads], () => {
  const chosen = chosenThreads();
  for (const {box, threads} of threadRows) {
    box.checked = threads.every(thread => chosen[thread]);
    box.indeterminate = !box.checked && threads.some(thread => chosen[thread]);
  }
});

function drawThreads() {
  drawChosenThreads();
  if (data.intervalNs) showRange(numbersOf(state.range));
}
