// The range of time that is chosen, its two fields, and the axis. Times are in intervals, unless a name says otherwise.
'use strict';

const MIN_TICK_PIXELS = 70;

const intervalCount = cached(() => [], () =>
  data.cellIntervals.reduce((most, interval) => Math.max(most, interval + 1), Math.ceil(data.traces[0].durationNs / data.intervalNs)));
/** @param {number} interval */
const secondsAt = interval => (data.fromNs + interval * data.intervalNs) / 1e9;
/** @param {number} interval */
const withinTrace = interval => Math.min(Math.max(interval, 0), intervalCount());

/** @param {number} one @param {number} other */
const rangeBetween = (one, other) => [Math.floor(Math.min(one, other)), Math.ceil(Math.max(one, other))].map(withinTrace);

/** @param {number[]} range */
function showRange([first, end]) {
  const threads = byId('threads');
  threads.classList.toggle('has-range', end !== undefined);
  threads.style.setProperty('--from', `${100 * (first ?? 0) / intervalCount()}%`);
  threads.style.setProperty('--to', `${100 * (end ?? 0) / intervalCount()}%`);
  byId('from').value = String(secondsAt(first ?? 0));
  byId('to').value = String(secondsAt(end ?? intervalCount()));
}

// Nothing else may write to the fields, since someone may be typing in one.
const drawRange = cached(() => [state.range], () => showRange(numbersOf(state.range)));

/** @param {number[]} range @param {boolean} isStep */
function chooseRange(range, isStep = true) {
  change({range: range[0] === 0 && range[1] === intervalCount() ? '' : range.join('.')}, isStep);
  showRange(numbersOf(state.range));
}

/** @param {string} typed The field that has changed. It holds, and the other gives way if the two would cross. */
function takeFields(typed) {
  let [first, end] = ['from', 'to'].map((id, isEnd) =>
    byId(id).value ? withinTrace(Math.round((+byId(id).value * 1e9 - data.fromNs) / data.intervalNs)) : isEnd * intervalCount());
  if (first >= end && typed === 'from') [first, end] = [Math.min(first, intervalCount() - 1), intervalCount()];
  if (first >= end) [first, end] = [0, Math.max(end, 1)];
  chooseRange([first, end]);
}

const drawAxis = cached(() => [byId('axis').clientWidth], () => {
  const pixels = byId('axis').clientWidth, spanNs = intervalCount() * data.intervalNs, ticks = [];
  const leastNs = Math.max(spanNs * MIN_TICK_PIXELS / (pixels || 1), data.intervalNs), power = 10 ** Math.floor(Math.log10(leastNs));
  const stepNs = power * ([1, 2, 5].find(digit => digit * power >= leastNs) ?? 10);
  for (let tickNs = Math.ceil(data.fromNs / stepNs) * stepNs; tickNs < data.fromNs + spanNs; tickNs += stepNs) {
    const share = (tickNs - data.fromNs) / spanNs, hasRoom = (1 - share) * pixels > 0.7 * MIN_TICK_PIXELS;
    const tick = element('span', '', hasRoom ? `${tickNs / 1e9} s` : '');
    tick.style.left = `${100 * share}%`;
    ticks.push(tick);
  }
  byId('axis').replaceChildren(...ticks);
});

function startRange() {
  byId('threads').prepend(element('div', 'axis-row', element('div', ''), Object.assign(element('div', 'quiet'), {id: 'axis'})));
  for (const id of ['from', 'to']) byId(id).onchange = () => takeFields(id);
  byId('timeline').ontoggle = drawAxis;
}
