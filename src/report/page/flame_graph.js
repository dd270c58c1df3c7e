// Lays the flame graph out, draws the rows that are in sight, and answers the mouse and the keys.
'use strict';

const ROW_PIXELS = 18, SPARE_ROWS = 2, MIN_PIXELS = 4, MIN_TEXT_PIXELS = 24, MAX_SKIPPED_CHILDREN = 100;

/**
 * Its place is a share of the graph's width. With `skip`, it stands for the frame's children from that one on.
 * @typedef {{frame: Frame, left: number, width: number, skip?: number}} Box
 */

/** @type {Box[][]} */
let boxRows = [];
/** @type {WeakMap<EventTarget, Box>} */
const boxesByElement = new WeakMap();
/** @type {number[]} */
let focusPath = [];

const zoomKey = () => state.invert ? 'up' : 'down';
const zoomedFrame = () => frameAt(numbersOf(state[zoomKey()]));
/** @param {Frame} frame */
const idsTo = frame => pathTo(frame).map(each => each.id);

/** @param {Frame} frame @param {number} skip @param {boolean} isStep */
function zoomTo(frame, skip = 0, isStep = true) {
  change({[zoomKey()]: idsTo(frame).join('.'), skip: skip ? String(skip) : ''}, isStep);
}

/** @param {Box} box @param {number} skip @param {Set<Frame>} focused These are placed however narrow they are. */
function placeChildren({frame, left, width}, skip, focused, least = 0) {
  const all = childrenOf(frame), children = skip ? all.slice(skip, skip + MAX_SKIPPED_CHILDREN) : all;
  const hasMore = skip + children.length < all.length;
  const scale = skip ? width * (hasMore ? 0.9 : 1) / children.reduce((sum, child) => sum + sizeOf(child), 0) : width / sizeOf(frame);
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
  return rest && rest.width >= least ? [rest, ...boxes] : boxes;
}

function layOut() {
  const zoomed = zoomedFrame(), focused = new Set(pathTo(frameAt(focusPath)));
  const least = MIN_PIXELS / (byId('boxes').clientWidth || 1);
  boxRows = [callGraph().root, ...pathTo(zoomed)].map(frame => [{frame, left: 0, width: 1}]);
  const [skip = 0] = numbersOf(state.skip);
  for (let row = boxRows[zoomed.depth]; row.length; boxRows.push(row)) {
    row = row.flatMap(box => box.skip === undefined ? placeChildren(box, box.frame === zoomed ? skip : 0, focused, least) : []);
  }
  byId('boxes').style.height = `${(boxRows.length - 1) * ROW_PIXELS}px`;
}

/** @param {Frame} frame */
function describe(frame) {
  const {self} = callGraph(), module = moduleOf(frame.id);
  const own = state.invert || isDiff() ? '' : `; self ${amount(frame.nodes.reduce((sum, node) => sum + self[0][node], 0))}`;
  return `${figures(frame.weight)}${own} · ${data.names[frame.id] || 'all'}${module ? ` (${module})` : ''}`;
}

/** @param {Frame} frame */
function showDetail(frame) {
  const within = otherZoom() ? ` · within the zoom on ${nameOf(numbersOf(otherZoom()).pop() ?? 0)}` : '';
  const more = frame.id ? [' · ', link('callers, callees and source', () => chooseFunction(frame.id), 'open-frame')] : [];
  byId('detail').replaceChildren(describe(frame) + within, ...more);
}

/** @param {Box} box */
function colorOf({frame, skip}) {
  if (skip !== undefined) return isDiff() ? CHANGES.same[1] : KINDS[5][1];
  if (matches()?.[frame.id]) return MATCH[1];
  return (isDiff() ? CHANGES[frame.id ? judgeChange(frame.weight) : 'same'] : KINDS[frame.id ? data.kinds[frame.id] : 5])[1];
}

function drawRows() {
  const graph = byId('graph'), pixels = byId('boxes').clientWidth, zoomed = zoomedFrame(), focused = frameAt(focusPath);
  const first = Math.max(Math.floor(graph.scrollTop / ROW_PIXELS) - SPARE_ROWS, 0), drawn = document.createDocumentFragment();
  boxRows.slice(first, first + graph.clientHeight / ROW_PIXELS + 2 * SPARE_ROWS + 1).forEach((row, index) => row.forEach(box => {
    const {frame, left, width, skip} = box, depth = first + index;
    const text = skip === undefined ? nameOf(frame.id) : `${childrenOf(frame).length - skip} more`;
    const made = element('div', 'frame', width * pixels >= MIN_TEXT_PIXELS ? text : '');
    if (depth < zoomed.depth) made.classList.add('above');
    if (frame === focused && skip === undefined) made.classList.add('focused');
    made.style.cssText = `top:${depth * ROW_PIXELS}px;left:${100 * left}%;width:${100 * width}%;background:${colorOf(box)}`;
    boxesByElement.set(drawn.appendChild(made), box);
  }));
  byId('boxes').replaceChildren(drawn);
}

// A new zoom is shown from a little above it.
const scrollToZoom = cached(() => [state.invert, state[zoomKey()]], () => {
  byId('graph').scrollTop = Math.max(zoomedFrame().depth - 3, 0) * ROW_PIXELS;
});

function drawFlameGraph() {
  const kinds = new Set(functionWeights().ids.map(id => data.kinds[id])).add(5);
  const legend = isDiff() ? Object.values(CHANGES) : KINDS.filter((_, kind) => kinds.has(kind));
  drawLegend(byId('legend'), matches() ? [...legend, MATCH] : legend);
  const zoom = numbersOf(state[zoomKey()]);
  if (!focusPath.every((id, depth) => depth >= zoom.length || id === zoom[depth])) focusPath = zoom;
  layOut();
  scrollToZoom();
  drawRows();
  showDetail(zoomedFrame());
}

/** @param {Frame} frame */
function moveFocus(frame) {
  const zoomed = zoomedFrame(), graph = byId('graph');
  focusPath = idsTo(frame);
  const isBeside = frame.depth <= zoomed.depth ? frame.parent && !pathTo(zoomed).includes(frame) : state.skip && frame.parent === zoomed;
  if (isBeside && frame.parent) zoomTo(frame.parent, 0, false);
  const top = frame.depth * ROW_PIXELS;
  layOut();
  graph.scrollTop = Math.min(Math.max(graph.scrollTop, top + 2 * ROW_PIXELS - graph.clientHeight), top);
  drawRows();
  showDetail(frame);
}

/** @param {KeyboardEvent} event */
function onGraphKey(event) {
  const frame = frameAt(focusPath), siblings = frame.parent ? childrenOf(frame.parent) : [frame], index = siblings.indexOf(frame);
  /** @type {Record<string, Frame|null|undefined>} */
  const moves = {ArrowUp: frame.parent, ArrowDown: childrenOf(frame)[0], ArrowLeft: siblings[index - 1],
    ArrowRight: siblings[index + 1], Home: siblings[0], End: siblings[siblings.length - 1]};
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in moves) moveFocus(moves[event.key] ?? frame);
  else if (event.key === 'Enter' || event.key === ' ') zoomTo(frame);
  else if (event.key === 'f' && frame.id) chooseFunction(frame.id);
  else return;
  event.preventDefault();
}

function startFlameGraph() {
  const graph = byId('graph');
  graph.onscroll = drawRows;
  graph.onkeydown = onGraphKey;
  graph.onmouseover = ({target}) => {
    const box = target && boxesByElement.get(target);
    if (box && box.skip === undefined) showDetail(box.frame);
  };
  graph.onmouseleave = () => showDetail(zoomedFrame());
  graph.onclick = ({target}) => {
    const box = target && boxesByElement.get(target);
    if (!box) return;
    focusPath = idsTo(box.frame);
    // If all the children are narrow, the first must go for the others to get room.
    zoomTo(box.frame, box.skip === 0 && box.frame === zoomedFrame() ? 1 : box.skip);
  };
}
