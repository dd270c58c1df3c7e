// The zooms of the flame graph. There is a graph for each choice of frames, upright and inverted, and each has a zoom
// of its own: a path of functions from its root. One call has other paths in another graph, or none. So a graph shows
// only the stacks that are within the zooms of all the others.
'use strict';

/** @typedef {{mode: number, isInverted: boolean, path: number[]}} Zoom */

const graphIndex = () => 2 * frameMode() + (state.invert ? 1 : 0);

// The state has them by the index of the graph, with dashes between.
const zoomPaths = () => Array.from({length: 2 * data.modes}, (_, graph) => numbersOf(state.zooms.split('-')[graph] ?? ''));
/** @param {number[][]} paths */
const textOfZooms = paths => paths.map(path => path.join('.')).join('-').replace(/-+$/, '');

/** @returns {Zoom[]} */
const otherZooms = () => zoomPaths().flatMap((path, graph) =>
  path.length && graph !== graphIndex() ? [{mode: graph >> 1, isInverted: graph % 2 === 1, path}] : []);

const zoomedFrame = () => frameAt(zoomPaths()[graphIndex()]);

/** @param {number[]} path @returns {(leaf: number) => boolean} Whether a stack starts with the path. */
function startsWith(path) {
  const {count, parents, functions} = tree, matched = new Int32Array(count);
  for (let node = 1; node < count; node++) {
    const above = matched[parents[node]];
    matched[node] = above < 0 || above === path.length ? above : functions[node] === path[above] ? above + 1 : -1;
  }
  return leaf => matched[leaf] === path.length;
}

/** @param {number[]} path @returns {(leaf: number) => boolean} The same, read from the leaf. */
const endsWith = path => leaf => path.every(id => tree.functions[leaf] === id && (leaf = tree.parents[leaf], true));

function weightsWithinZooms() {
  const byStack = weights().byStack.slice();
  for (const {mode, isInverted, path} of otherZooms()) {
    const isWithin = (isInverted ? endsWith : startsWith)(path), leaves = leavesOf(mode);
    for (let stack = 0; stack < byStack.length; stack++) if (byStack[stack] && !isWithin(leaves[stack])) byStack[stack] = 0;
  }
  return byStack;
}

function describeOtherZooms() {
  const names = new Set(otherZooms().map(({path}) => data.names[path[path.length - 1]] ? nameOf(path[path.length - 1]) : '?'));
  return names.size ? `within the zoom on ${[...names].join(' and ')}` : '';
}

/** @param {number[]} some @param {number[]} all Where each of some frames of a stack is among all of them. */
function placesAmong(some, all) {
  let place = -1;
  return some.map(id => place = Math.max(all.indexOf(id, place + 1), place));
}

// Where this graph has the call that was zoomed on under other frames, in its heaviest stack. If the call's own frame is
// not among these, it is the nearest one above.
const carriedCall = cached(() => [callGraph()], () => {
  const {byStack, root} = callGraph(), zooms = otherZooms().filter(({isInverted}) => isInverted === Boolean(state.invert));
  if (!zooms.length || !byStack.length) return root;
  const heaviest = byStack.reduce((best, weight, stack) => weight > byStack[best] ? stack : best, 0);
  const [shown, all] = [frameMode(), ALL_FRAMES].map(mode => functionsAbove(leavesOf(mode)[heaviest]))
    .map(ids => state.invert ? ids : ids.reverse());
  const deepest = Math.max(...zooms.map(({path}) => placesAmong(path, all)[path.length - 1]));
  return frameAt(shown.slice(0, placesAmong(shown, all).filter(place => place <= deepest).length));
});

function zoomedCall() {
  const zoomed = zoomedFrame();
  return !zoomed.parent || pathTo(carriedCall()).includes(zoomed) ? carriedCall() : zoomed;
}

/** @param {Frame} frame The changes of the state that zoom on it. To go above a call is to leave the zooms on that call. */
function zoomOn(frame) {
  const isAbove = frame !== carriedCall() && (!frame.parent || pathTo(carriedCall()).includes(frame));
  const leavesAll = !frame.parent && !zoomedFrame().parent && !state.skip;
  const paths = zoomPaths().map((path, graph) => leavesAll || (isAbove && graph % 2 === graphIndex() % 2) ? [] : path);
  paths[graphIndex()] = idsTo(frame);
  return {zooms: textOfZooms(paths), skip: ''};
}

/** @param {Partial<State>} changes What is carried to the other graph is the zoom that is seen, which filters may have cut short. */
function changeGraph(changes) {
  const paths = zoomPaths();
  paths[graphIndex()] = idsTo(zoomedFrame());
  change({...changes, zooms: textOfZooms(paths), skip: ''});
}
