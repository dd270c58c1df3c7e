// Lays the flame graph out, draws the rows that are in sight, and answers the mouse and the keys.
'use strict';

const ROW_PIXELS = 18, SPARE_ROWS = 2, ROWS_ABOVE_ZOOM = 3, MIN_PIXELS = 4, MIN_TEXT_PIXELS = 24, MAX_SKIPPED_CHILDREN = 100;

/**
 * Its place is a share of the graph's width. With `skip`, it stands for the frame's children from that one on.
 * @typedef {{frame: Frame, left: number, width: number, skip?: number, matchedShare?: number}} Box
 */

/** @type {Box[][]} */
let boxRows = [];
/** @type {WeakMap<EventTarget, Box>} */
const boxesByElement = new WeakMap();
/** @type {number[]} */
let focusPath = [];
// Drawing puts new frames under a pointer that rests, which must not take the details from the keys.
let followsPointer = true;
let drawnZoom = '';

/** @param {Box} box */
const framesIn = ({frame, skip}) => childrenOf(frame).slice(skip);

/**
 * @param {Box} box @param {number|undefined} first If given, the children from that one on are enlarged to fill the box.
 * @param {Set<Frame>} focused These are placed however narrow they are.
 */
function placeChildren({frame, left, width}, first, focused, least = 0) {
  const all = childrenOf(frame), skip = first ?? 0, children = first === undefined ? all : all.slice(skip, skip + MAX_SKIPPED_CHILDREN);
  const hasMore = skip + children.length < all.length;
  const scale = first === undefined ? width / sizeOf(frame)
    : width * (hasMore ? 0.9 : 1) / children.reduce((sum, child) => sum + sizeOf(child), 0);
  /** @type {Box[]} */
  const boxes = [];
  /** @type {Box|undefined} */
  let rest;
  children.forEach((child, index) => {
    const box = {frame: child, left, width: sizeOf(child) * scale};
    if (box.width < least) (rest ??= {frame, left, width: 0, skip: skip + index}).width += box.width;
    if (box.width >= least || focused.has(child)) boxes.push(box);
    left += box.width;
  });
  if (hasMore) (rest ??= {frame, left, width: 0, skip: skip + children.length}).width += 0.1 * width;
  if (rest && matches()) rest.matchedShare = matchedShareOf(framesIn(rest));
  return rest && (rest.width >= least || rest.matchedShare) ? [rest, ...boxes] : boxes;
}

function layOut() {
  const zoomed = zoomedFrame(), focused = new Set(pathTo(frameAt(focusPath)));
  const least = MIN_PIXELS / (byId('boxes').clientWidth || 1);
  boxRows = [callGraph().root, ...pathTo(zoomed)].map(frame => [{frame, left: 0, width: 1}]);
  const [skip] = numbersOf(state.skip);
  for (let row = boxRows[zoomed.depth]; row.length; boxRows.push(row)) {
    row = row.flatMap(box => box.skip === undefined ? placeChildren(box, box.frame === zoomed ? skip : undefined, focused, least) : []);
  }
  byId('boxes').style.height = `${(boxRows.length - 1) * ROW_PIXELS}px`;
}

/** @param {Frame} frame */
function showDetail(frame) {
  const {self} = callGraph(), {id, weight} = frame, module = moduleOf(id);
  const own = state.invert || isDiff() ? '' : `; self ${amount(frame.nodes.reduce((sum, node) => sum + self[0][node], 0))}`;
  const enlarged = state.skip && frame === zoomedFrame() && 'below it are only its narrow frames, enlarged';
  const words = [figures(weight) + own, nameOf(id) + (module ? ` (${module})` : ''), describeOtherZooms(), enlarged].filter(Boolean).join(' · ');
  const more = id ? [' · ', link('callers and callees', () => chooseFunction(id), 'open-frame'),
    ' · ', link('source', () => change({view: 'source', chosen: String(id)}), 'open-frame-source')] : [];
  byId('detail').replaceChildren(words, ...more, ...data.shortNames[id] ? [element('span', 'quiet', ` · ${data.names[id]}`)] : []);
}

/** @param {Box} box */
function showBoxDetail(box) {
  if (box.skip === undefined) return showDetail(box.frame);
  const frames = framesIn(box), matched = box.matchedShare ? ` · ${percent(box.matchedShare, 1)} of that has a match` : '';
  byId('detail').textContent =
    `${figures(sumOf(frames.map(frame => frame.weight)))} · ${counted(frames.length)} narrow frames${matched} · click to see them`;
}

/** @param {Box} box */
function backgroundOf({frame, skip, matchedShare}) {
  const plain = isDiff() ? CHANGES.same[1] : KINDS[LABEL_KIND][1];
  if (matchedShare) return `linear-gradient(90deg, ${MATCH[1]} max(3px, ${100 * matchedShare}%), #0000 0) ${plain}`;
  if (skip !== undefined || !frame.id) return plain;
  if (matches()?.found[frame.id]) return MATCH[1];
  return (isDiff() ? CHANGES[changeOf(frame.weight)] : KINDS[data.kinds[frame.id]])[1];
}

function drawRows() {
  const graph = byId('graph'), pixels = byId('boxes').clientWidth, zoomed = zoomedFrame(), focused = frameAt(focusPath);
  const first = Math.max(Math.floor(graph.scrollTop / ROW_PIXELS) - SPARE_ROWS, 0), frames = document.createDocumentFragment();
  boxRows.slice(first, first + graph.clientHeight / ROW_PIXELS + 2 * SPARE_ROWS + 1).forEach((row, index) => row.forEach(box => {
    const {frame, left, width, skip} = box, depth = first + index;
    const text = skip === undefined ? nameOf(frame.id) : `${childrenOf(frame).length - skip} more`;
    const made = element('div', 'frame', width * pixels >= MIN_TEXT_PIXELS ? text : '');
    if (box.matchedShare) made.classList.add('has-match');
    if (depth < zoomed.depth) made.classList.add('above');
    if (frame === focused && skip === undefined) made.classList.add('focused');
    made.style.cssText = `top:${depth * ROW_PIXELS}px;left:${100 * left}%;width:${100 * width}%;background:${backgroundOf(box)}`;
    boxesByElement.set(frames.appendChild(made), box);
  }));
  byId('boxes').replaceChildren(frames);
}

function drawFlameGraph() {
  const kinds = new Set(functionWeights().ids.map(id => data.kinds[id])).add(LABEL_KIND);
  const legend = isDiff() ? Object.values(CHANGES) : KINDS.filter((_, kind) => kinds.has(kind));
  drawLegend(byId('legend'), matches() ? [...legend, MATCH] : legend);
  const zoom = `${graphIndex()} ${state.zooms}`, isNewZoom = zoom !== drawnZoom;
  drawnZoom = zoom;
  if (isNewZoom) focusPath = idsTo(zoomedCall());
  layOut();
  if (isNewZoom) byId('graph').scrollTop = Math.max(focusPath.length - ROWS_ABOVE_ZOOM, 0) * ROW_PIXELS;
  drawRows();
  showDetail(frameAt(focusPath));
}

/** @param {Frame} frame */
function moveFocus(frame) {
  const zoomed = zoomedFrame(), graph = byId('graph'), path = idsTo(frame);
  const isBeside = frame.depth <= zoomed.depth ? frame.parent && !pathTo(zoomed).includes(frame) : state.skip && frame.parent === zoomed;
  if (isBeside && frame.parent) change(zoomOn(frame.parent), false);
  focusPath = path;
  state.chosen = String(frame.id || ''); // Browsers limit how often the address may change, so that waits for the next step.
  const top = frame.depth * ROW_PIXELS;
  layOut();
  graph.scrollTop = Math.min(Math.max(graph.scrollTop, top + 2 * ROW_PIXELS - graph.clientHeight), top);
  drawRows();
  showDetail(frame);
}

/** @param {Frame} frame @param {number} [skip] */
function openFrame(frame, skip) {
  focusPath = idsTo(frame);
  change({...zoomOn(frame), skip: String(skip ?? ''), chosen: String(frame.id || '')});
}

/** @param {KeyboardEvent} event */
function onGraphKey(event) {
  const frame = frameAt(focusPath), siblings = frame.parent ? childrenOf(frame.parent) : [frame], index = siblings.indexOf(frame);
  /** @type {Record<string, Frame|null|undefined>} */
  const moves = {ArrowUp: frame.parent, ArrowDown: childrenOf(frame)[0], ArrowLeft: siblings[index - 1],
    ArrowRight: siblings[index + 1], Home: siblings[0], End: siblings[siblings.length - 1]};
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  followsPointer = false;
  if (event.key in moves) moveFocus(moves[event.key] ?? frame);
  else if (event.key === 'Enter' || event.key === ' ') openFrame(frame);
  else if (event.key === 'f' && frame.id) chooseFunction(frame.id);
  else return;
  event.preventDefault();
}

function startFlameGraph() {
  const graph = byId('graph');
  graph.onscroll = drawRows;
  graph.onkeydown = onGraphKey;
  /** @param {MouseEvent} event */
  const showPointed = ({target}) => {
    const box = target && boxesByElement.get(target);
    if (box && followsPointer) showBoxDetail(box);
  };
  let pointer = '';
  graph.onmouseover = showPointed;
  graph.onmousemove = event => {
    const hasResumed = !followsPointer && pointer !== `${event.clientX} ${event.clientY}`;
    pointer = `${event.clientX} ${event.clientY}`;
    followsPointer ||= hasResumed;
    if (hasResumed) showPointed(event);
  };
  graph.onmouseleave = () => showDetail(frameAt(focusPath));
  graph.onclick = ({target}) => {
    const box = target && boxesByElement.get(target);
    if (!box) return;
    followsPointer = false;
    // If the children are narrow even when enlarged, the first must go for the others to get room.
    openFrame(box.frame, box.frame === zoomedFrame() && String(box.skip) === state.skip ? +state.skip + 1 : box.skip);
  };
}
