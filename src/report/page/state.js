// What is shown. It lives in the address, so that a reload, a shared link and Back all give the same view.
'use strict';

const FRAME_MODES = ['language', 'all', 'native'], ALL_FRAMES = FRAME_MODES.indexOf('all');

const views = () => ['flame', 'functions', 'source', ...data.waits ? ['waits'] : []];

function firstState() {
  return {
    view: 'flame',
    search: '',
    invert: '',
    frames: FRAME_MODES[data.firstMode],
    activity: 'both',
    widths: 'both',
    measure: data.unit,
    threads: '', // "only.1.2" or "but.3", by index.
    range: '', // "FIRST.END", in intervals.
    zooms: '', // As zoom.js says.
    skip: '', // If set, so many of the zoomed frame's widest children are left out, and the next are enlarged.
    chosen: '', // The function whose callers and source are shown.
    sort: 'self',
  };
}

/** @typedef {ReturnType<typeof firstState>} State */
/** @type {State} */
let state;

/** @param {string} text */
const numbersOf = text => text.split('.').filter(part => /^\d+$/.test(part)).map(Number);

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  /** @type {Record<string, string[]>} */
  const choices = {view: views(), frames: FRAME_MODES, measure: Object.keys(HEAP_MEASURES),
    activity: ['both', 'waiting', ...REASONS.map(([name]) => name)], widths: ['both', 'new', 'old'], sort: ['self', 'total', 'function'].flatMap(key => [key, `-${key}`])};
  state = firstState();
  for (const key of /** @type {(keyof State)[]} */ (Object.keys(state))) {
    const value = given.get(key);
    if (value !== null && (choices[key]?.includes(value) ?? true)) state[key] = value;
  }
  if (!data.names[+state.chosen]) state.chosen = '';
  if (!data.intervalNs || numbersOf(state.range).length !== 2) state.range = '';
}

const frameMode = () => data.modes > 1 ? FRAME_MODES.indexOf(state.frames) : 0;
/** @param {number} stack */
const isOfChosenActivity = stack => state.activity === 'both' || state.activity === REASONS[data.stackReasons[stack]][0] ||
  (state.activity === 'waiting' && data.stackReasons[stack] > 0);

/** @param {Partial<State>} changes @param {boolean} isStep Whether Back undoes this change by itself. */
function change(changes, isStep = true) {
  const before = JSON.stringify(state), first = firstState();
  Object.assign(state, changes);
  const differing = Object.entries(state).filter(([key, value]) => value !== first[/** @type {keyof State} */ (key)]);
  if (JSON.stringify(state) !== before) history[isStep ? 'pushState' : 'replaceState'](null, '', `#${new URLSearchParams(differing)}`);
  draw();
}

/**
 * Keeps the last result for as long as the key stays the same.
 * @template Result
 * @param {() => unknown[]} keyOf @param {() => Result} compute @returns {() => Result}
 */
function cached(keyOf, compute) {
  /** @type {{key: unknown[], result: Result}|undefined} */
  let last;
  return () => {
    const key = keyOf();
    if (!last || key.some((part, index) => part !== last?.key[index])) last = {key, result: compute()};
    return last.result;
  };
}

const chosenThreads = cached(() => [state.threads], () => {
  const isOnly = state.threads.startsWith('only'), chosen = new Uint8Array(data.threads.length).fill(isOnly ? 0 : 1);
  for (const thread of numbersOf(state.threads)) chosen[thread] = isOnly ? 1 : 0;
  return chosen;
});

/** @param {Uint8Array} chosen */
function chooseThreads(chosen) {
  const [left, kept] = [0, 1].map(wanted => [...chosen.keys()].filter(thread => chosen[thread] === wanted));
  change({threads: !left.length ? '' : (kept.length <= left.length ? ['only', ...kept] : ['but', ...left]).join('.')});
}
