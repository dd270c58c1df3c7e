// Says what the page shows, connects the controls, and draws the view that the state names.
'use strict';

const SELECTS = /** @type {const} */ (['frames', 'activity', 'widths', 'measure']);

/** @param {Trace} trace */
function describeTrace(trace) {
  return [trace.command.trim().replace(/(?<=^.{200}).+/s, '…'), trace.startedAtMs && new Date(trace.startedAtMs).toLocaleString(),
    trace.labels.trim(), trace.scaling, `${(trace.durationNs / 1e9).toFixed(2)} s`, trace.lost ? `up to ${counted(trace.lost)} samples lost` : 'no samples lost',
    trace.unfinished && `stacks not whole: ${counted(trace.unfinished)}`, trace.isCutShort && 'cut short',
    trace.leftOut && `left out: ${amount(trace.leftOut)} that is suppressed or that a runtime keeps for itself`].filter(Boolean).join(' · ');
}

function drawTitle() {
  const [now, before] = data.traces;
  document.title = byId('title').textContent = before ? `${before.title} → ${now.title}` : now.title;
  byId('about').append(...before ? [`Old: ${describeTrace(before)}`, element('br', ''), `New: ${describeTrace(now)}`] : [describeTrace(now)]);
}

function describeFilters() {
  const [first, end] = numbersOf(state.range), threads = chosenThreads().filter(Boolean).length;
  return [state.threads && `${threads} of ${data.threads.length} threads`, end !== undefined && `${secondsAt(first)} to ${secondsAt(end)} s`,
    state.activity !== 'both' && `only ${state.activity}`].filter(Boolean).join(', ');
}

function drawShown() {
  const {whole, samples, byReason, ofTasks} = weights(), filters = describeFilters();
  const waiting = byReason.slice(1).reduce((sum, weight) => sum + weight);
  const amounts = data.traces.map((_, side) => amount(whole[side])).reverse().join(' → ');
  const counts = data.traces.map((_, side) => counted(samples[side])).reverse().join(' → ');
  // A wait's sample is at its end, so the page cannot count those that reach out of a range.
  const hasCounts = !(state.range && (waiting || ofTasks)) || data.unit === 'samples';
  byId('shown').textContent = [
    data.isHeap ? describeHeap(amounts) : hasCounts && `${counts} samples`,
    !data.isHeap && data.unit !== 'samples' && `${amounts} of ${data.unit}`,
    !isDiff() && data.unit === 'wall-clock' && `${amount(byReason[0])} running and ${amount(waiting)} waiting`,
    !isDiff() && ofTasks && `${amount(ofTasks)} of tasks`,
    data.filters && `made with ${data.filters}`, filters].filter(Boolean).join(' · ');
  byId('comparison').textContent = isDiff() ? diffBasis().headline : '';
  byId('clear').hidden = !filters;
}

function explainEmptiness() {
  if (!cellStacks.length && data.filters) return `Nothing passed the filters with which this page was made: ${data.filters}.`;
  if (data.isHeap && !describeFilters() && !weights().whole.some(Boolean)) {
    return `There are no ${HEAP_MEASURES[unitShown()]}. The measure alloc_space shows all that was allocated.`;
  }
  if (!cellStacks.length) return 'The trace has no samples with stacks. If the target was idle, record it with --wall.';
  if (!weights().whole.some(Boolean)) return `No samples pass these filters: ${describeFilters()}. Clear them to see all.`;
  return state.view === 'flame' && !sizeOf(callGraph().root) ? 'No samples are within the zoom, at these widths. Reset it to see all.' : '';
}

function drawControls() {
  for (const view of views()) {
    byId(view).hidden = view !== state.view || !byId('empty').hidden;
    byId(`view-${view}`).setAttribute('aria-pressed', String(view === state.view));
  }
  for (const key of SELECTS) byId(key).value = state[key];
  if (byId('search').value !== state.search) byId('search').value = state.search;
  byId('invert').checked = Boolean(state.invert);
  byId('invert-label').hidden = state.view !== 'flame';
  byId('widths-label').hidden = state.view !== 'flame' || !isDiff();
  byId('reset').hidden = state.view !== 'flame' || !(state.zooms || state.skip);
}

/** @type {Record<string, (isNewChoice: boolean) => void>} */
const VIEWS = {flame: drawFlameGraph, functions: drawFunctions, source: drawSource, waits: drawWaits};

// What was asked for when the page was last drawn.
let drawn = {choice: '', sort: ''};

function draw() {
  const focusedId = document.activeElement?.id, choice = `${state.view} ${state.view === 'flame' ? '' : state.chosen}`;
  byId('empty').hidden = !(byId('empty').textContent = explainEmptiness());
  drawShown();
  if (hasMeasures()) drawLeaders();
  drawControls();
  drawThreads();
  if (data.intervalNs) drawTracks();
  drawMatches();
  if (byId('empty').hidden) VIEWS[state.view](choice !== drawn.choice);
  // In a small window the page scrolls as a whole, and the view may lie beyond its edge.
  if (drawn.choice && (choice !== drawn.choice || state.sort !== drawn.sort)) byId(state.view).scrollIntoView({block: 'nearest'});
  drawn = {choice, sort: state.sort};
  // What had the focus may have been drawn again, or be gone.
  const focused = focusedId ? byId(focusedId) : null;
  if (focusedId) (focused?.checkVisibility() ? focused : byId(`view-${state.view}`)).focus({preventScroll: true});
}

function resetZoom() {
  focusPath = [];
  byId('graph').scrollTop = 0;
  change({zooms: '', skip: ''});
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping = event.target instanceof HTMLInputElement && event.target.type !== 'checkbox';
  if (event.defaultPrevented) return;
  if (event.key === 'Escape' && event.target === byId('search')) change({search: ''});
  else if (event.key === 'Escape' && !isTyping && state.view === 'flame') resetZoom();
  else if (event.key === '/' && !isTyping) byId('search').focus();
  else return;
  event.preventDefault();
}

function startControls() {
  let isSameSearch = false; // All the letters of one are one step back.
  byId('view-waits').hidden = !data.waits;
  for (const view of views()) byId(`view-${view}`).onclick = () => change({view});
  for (const key of SELECTS) byId(key).onchange = () => change({[key]: byId(key).value});
  byId('frames').onchange = () => changeGraph({frames: byId('frames').value});
  byId('frames-label').hidden = data.modes === 1;
  byId('activity').append(...presentReasons().filter(Boolean).map(reason => element('option', '', REASONS[reason][0])));
  byId('activity-label').hidden = presentReasons().length < 2;
  byId('measure').append(...Object.entries(HEAP_MEASURES).map(([value, text]) => Object.assign(element('option', '', text), {value})));
  byId('measure-label').hidden = byId('leaders').hidden = !hasMeasures();
  byId('invert').onchange = () => changeGraph({invert: byId('invert').checked ? '1' : ''});
  byId('reset').onclick = resetZoom;
  byId('clear').onclick = () => change({threads: '', range: '', activity: 'both'});
  byId('search').onblur = () => { isSameSearch = false; };
  byId('search').oninput = () => {
    change({search: byId('search').value}, !isSameSearch);
    isSameSearch = true;
  };
  document.onkeydown = onKey;
  window.onresize = draw;
  window.onpopstate = () => {
    isSameSearch = false;
    readState();
    draw();
  };
}

/** @param {Data} profile */
function start(profile) {
  loadData(profile);
  readState();
  drawTitle();
  startControls();
  startThreads();
  if (data.intervalNs) startTracks();
  startFlameGraph();
  draw();
  document.body.dataset.ready = 'yes';
}
