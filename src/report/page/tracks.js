// Each thread's activity over time, and a cursor that tells what one column of it holds.
'use strict';

const LAYERS = [...REASONS, [MATCH[0], '#a855f7']];
const MATCH_LAYER = REASONS.length, MAX_COLUMNS = 250, PAGE_COLUMNS = 10;

/** @typedef {ThreadRow & {track: HTMLElement}} Track */
/** @type {Track[]} */
let tracks = [];
/** @type {number[][]} */
let cellsByThread = [];
// The anchor is the column at which Shift began to choose a range, or -1.
const cursor = {track: 0, column: 0, anchor: -1, isSaved: false, mark: element('div', 'cursor')};

// A column of a few samples would be all noise.
const intervalsInColumn = () => [1, 2].find(count => intervalCount() <= count * MAX_COLUMNS) ?? 5;
const columnCount = () => Math.ceil(intervalCount() / intervalsInColumn());
/** @param {number} one @param {number} other Both are within it. */
const rangeOfColumns = (one, other) =>
  rangeBetween(Math.min(one, other) * intervalsInColumn(), (Math.max(one, other) + 1) * intervalsInColumn());

const presentReasons = cached(() => [], () => [...new Set(data.stackReasons)].sort());
const shownLeaves = cached(() => [state.frames], () => leavesOf(frameMode()));

/**
 * Tasks would bury the threads on a track that has both.
 * @param {number[]} threads @param {(stack: number, column: number, weight: number) => void} visit
 */
function visitCells(threads, visit) {
  const merged = intervalsInColumn(), isChosen = chosenStacks();
  for (const thread of threads) {
    for (const cell of cellsByThread[thread]) {
      const stack = cellStacks[cell];
      if (!isChosen(stack) || (data.stackTasks[stack] && threads.length > 1)) continue;
      visit(stack, Math.floor(data.cellIntervals[cell] / merged), data.cellWeights[cell]);
    }
  }
}

/** @param {Track} track */
function paintTrack({track, threads}) {
  const canvas = /** @type {HTMLCanvasElement} */ (track.firstChild), context = canvas.getContext('2d'), merged = intervalsInColumn();
  const sums = LAYERS.map(() => new Float64Array(columnCount())), isMatch = matches() && underMatch(), leaves = shownLeaves();
  visitCells(threads, (stack, column, weight) => { sums[isMatch?.[leaves[stack]] ? MATCH_LAYER : data.stackReasons[stack]][column] += weight; });
  for (const layer of isOfLiveMemory() ? sums : []) layer.reduce((level, change, column) => (layer[column] = level + change));
  const highest = Math.max(data.isTime ? merged * data.intervalNs : 1,
    ...sums[0].map((_, column) => sums.reduce((sum, layer) => sum + layer[column], 0)));
  Object.assign(canvas, {width: intervalCount(), height: 40});
  for (let column = 0; context && column < columnCount(); column++) {
    let below = 0, filled = 0;
    for (const layer of [MATCH_LAYER, ...REASONS.keys()]) {
      const height = Math.ceil(36 * (below += sums[layer][column]) / highest) - filled;
      context.fillStyle = LAYERS[layer][1];
      context.fillRect(column * merged, canvas.height - (filled += height), merged, height);
    }
  }
}

/** @type {WeakMap<Element, Track>} */
const tracksByRow = new WeakMap();
const trackWatcher = new IntersectionObserver(entries => entries.filter(entry => entry.isIntersecting).forEach(({target}) => {
  const track = tracksByRow.get(target);
  trackWatcher.unobserve(target);
  if (track) paintTrack(track);
}));

/** @param {number} stack As in tperf report --timeline, the innermost of the functions that are most likely the user's. */
function topFunctionOf(stack) {
  return functionsAbove(shownLeaves()[stack]).reduce((best, id) => !best || data.owners[id] > data.owners[best] ? id : best, 0);
}

function describeCursor() {
  const {label, threads} = tracks[cursor.track], [first, end] = rangeOfColumns(cursor.column, cursor.column), sums = [0, 0];
  /** @type {Map<number, Pair>} */
  const functions = new Map();
  let level = 0;
  visitCells(threads, (stack, column, weight) => {
    if (column <= cursor.column) level += weight;
    if (column !== cursor.column) return;
    sums[+(data.stackReasons[stack] > 0)] += weight;
    addTo(functions, topFunctionOf(stack), [weight, 0]);
  });
  const [top] = [...functions].sort((a, b) => b[1][0] - a[1][0]);
  const times = `${secondsAt(first)} to ${secondsAt(end)} s`;
  if (isOfLiveMemory()) {
    return [times, `${amount(Math.max(level, 0))} live`, top?.[1][0] > 0 && `${nameOf(top[0])} grew most, by ${amount(top[1][0])}`, label].filter(Boolean).join(' · ');
  }
  const weight = sums[1] ? `${amount(sums[0])} running and ${amount(sums[1])} waiting` : amount(sums[0]);
  return [times, top ? `${weight} · ${percent(top[1][0], sums[0] + sums[1])} in ${nameOf(top[0])}` : 'no samples', label].join(' · ');
}

/** @param {number} index @param {number} column */
function moveCursor(index, column) {
  cursor.track = index;
  cursor.column = Math.min(Math.max(column, 0), columnCount() - 1);
  const {track} = tracks[index], [first, end] = rangeOfColumns(cursor.column, cursor.column);
  cursor.mark.style.cssText = `left:${100 * first / intervalCount()}%;width:${100 * (end - first) / intervalCount()}%`;
  if (cursor.mark.parentElement !== track) track.append(cursor.mark);
  track.setAttribute('aria-valuenow', String(secondsAt(first)));
  track.setAttribute('aria-valuetext', byId('readout').textContent = describeCursor());
}

/** @param {number} index @param {PointerEvent} event In intervals. */
function timeUnder(index, {clientX}) {
  const {left, width} = tracks[index].track.getBoundingClientRect();
  return (clientX - left) / width * intervalCount();
}

/** @param {number} index @param {PointerEvent} event */
function followPointer(index, event) {
  const column = Math.floor(timeUnder(index, event) / intervalsInColumn());
  if (index !== cursor.track || column !== cursor.column || !cursor.mark.isConnected) moveCursor(index, column);
}

/** @param {number} index @param {PointerEvent} down A click with no drag clears the range. */
function dragRange(index, down) {
  const {track} = tracks[index];
  /** @param {PointerEvent} now */
  const rangeTo = now => Math.abs(now.clientX - down.clientX) < 3 ? [] : rangeBetween(timeUnder(index, down), timeUnder(index, now));
  if (down.button) return;
  down.preventDefault();
  track.focus({preventScroll: true});
  followPointer(index, down);
  track.setPointerCapture(down.pointerId);
  track.onpointermove = now => showRange(rangeTo(now));
  track.onpointerup = track.onpointercancel = now => {
    track.onpointermove = track.onpointerup = track.onpointercancel = null;
    chooseRange(now.type === 'pointerup' ? rangeTo(now) : numbersOf(state.range));
  };
}

/** @param {number} index @param {KeyboardEvent} event */
function onTrackKey(index, event) {
  const {column} = cursor;
  /** @type {Record<string, number>} */
  const columns = {ArrowLeft: column - 1, ArrowRight: column + 1, PageUp: column - PAGE_COLUMNS, PageDown: column + PAGE_COLUMNS,
    Home: 0, End: Infinity};
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in columns) {
    if (!event.shiftKey || cursor.anchor < 0) Object.assign(cursor, {anchor: event.shiftKey ? column : -1, isSaved: false});
    moveCursor(index, columns[event.key]);
    if (event.shiftKey) showRange(rangeOfColumns(cursor.anchor, cursor.column));
  } else if (event.key === 'ArrowUp' || event.key === 'ArrowDown') {
    tracks[index + (event.key === 'ArrowUp' ? -1 : 1)]?.track.focus();
  } else if (['Enter', ' ', 'Escape'].includes(event.key)) {
    cursor.anchor = -1;
    chooseRange(event.key === 'Escape' ? [] : rangeOfColumns(column, column));
  } else {
    return;
  }
  event.preventDefault();
}

// A key that is held only shows the range. All that is chosen from one anchor is one step back.
function saveKeyedRange() {
  if (cursor.anchor < 0) return;
  chooseRange(rangeOfColumns(cursor.anchor, cursor.column), !cursor.isSaved);
  cursor.isSaved = true;
}

/** @param {ThreadRow} row @param {number} index @returns {Track} */
function addTrack(row, index) {
  const track = row.row.appendChild(element('div', 'track', element('canvas', '')));
  Object.assign(track, {id: `track-${index}`, tabIndex: 0, role: 'slider', ariaLabel: `${row.label} over time`,
    ariaValueMin: secondsAt(0), ariaValueMax: secondsAt(intervalCount())});
  track.addEventListener('pointermove', event => followPointer(index, event));
  track.onpointerdown = event => dragRange(index, event);
  track.onfocus = () => moveCursor(index, cursor.column);
  track.onkeydown = event => onTrackKey(index, event);
  track.onkeyup = saveKeyedRange;
  for (const type of ['blur', 'pointermove']) track.addEventListener(type, () => { saveKeyedRange(); cursor.anchor = -1; });
  return {...row, track};
}

function startTracks() {
  cellsByThread = data.threads.map(() => []);
  cellStacks.forEach((stack, cell) => cellsByThread[data.stackThreads[stack]].push(cell));
  tracks = threadRows.map(addTrack);
  for (const track of tracks) tracksByRow.set(track.row, track);
  byId('readout').textContent = `Point at a track, or use the arrows on it, to see what ${data.isHeap ? 'grew' : 'ran'} when.`;
  startRange();
}

// Only those in sight are painted.
const repaintTracks = cached(() => [matches(), state.frames, chosenStacks()], () => {
  for (const {row} of tracks) trackWatcher.observe(row);
  drawLegend(byId('track-legend'), LAYERS.filter((_, layer) =>
    layer === MATCH_LAYER ? matches() : presentReasons().some(Boolean) && presentReasons().includes(layer)));
  if (cursor.mark.isConnected) moveCursor(cursor.track, cursor.column);
});

function drawTracks() {
  repaintTracks();
  drawAxis();
  drawRange();
}
