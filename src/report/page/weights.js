// The weights of the tree's nodes and of the functions, under the filters.
'use strict';

/** @typedef {Float64Array[]} BySide For each side, an array by node or by function. */

/** @param {number} length @returns {BySide} */
const zeros = length => data.traces.map(() => new Float64Array(length));

/** @param {BySide} arrays @param {number} index @returns {Pair} */
const pairAt = (arrays, index) => [arrays[0][index], arrays.length > 1 ? arrays[1][index] : 0];

/** @param {Pair[]} pairs @returns {Pair} */
const sumOf = pairs => pairs.reduce((sum, pair) => [sum[0] + pair[0], sum[1] + pair[1]], [0, 0]);

/** @param {BySide} self @param {number} stopAt A function whose nodes add nothing to their parents. */
function addUp(self, stopAt = -1) {
  const {count, parents, functions} = tree;
  return self.map(own => {
    const total = own.slice();
    for (let node = count - 1; node > 0; node--) if (functions[node] !== stopAt) total[parents[node]] += total[node];
    return total;
  });
}

/** @param {(stack: number) => boolean} isChosen By stack, within the range. A heap's stack that has shrunk there has nothing. */
function sumCells(isChosen) {
  const {cellIntervals, cellSamples, cellWeights} = data, [first = 0, end = Infinity] = numbersOf(state.range);
  const sums = new Float64Array(data.stackThreads.length), samples = new Float64Array(sums.length);
  for (let cell = 0; cell < cellStacks.length; cell++) {
    if (cellIntervals[cell] < first || cellIntervals[cell] >= end) continue;
    sums[cellStacks[cell]] += cellWeights[cell];
    samples[cellStacks[cell]] += cellSamples[cell];
  }
  for (let stack = 0; stack < sums.length; stack++) if (!isChosen(stack) || sums[stack] < 0) sums[stack] = samples[stack] = 0;
  return {sums, samples};
}

const chosenStacks = cached(() => [state.activity, state.measure], () => {
  const isOfMeasure = measuredBy(state.measure);
  return (/** @type {number} */ stack) => isOfChosenActivity(stack) && isOfMeasure(stack);
});
const stackWeights = cached(() => [chosenStacks(), state.range], () => sumCells(chosenStacks()));

/** @typedef {ReturnType<typeof nodeWeights>} NodeWeights */

/** @param {Float64Array} byStack @param {number} mode */
function nodeWeights(byStack, mode = frameMode()) {
  const self = zeros(tree.count), leaves = leavesOf(mode);
  for (let stack = 0; stack < byStack.length; stack++) self[data.stackSides[stack]][leaves[stack]] += byStack[stack];
  return {byStack, self, total: addUp(self)};
}

const weights = cached(() => [stackWeights(), state.frames, state.threads], () => {
  const {sums, samples: stackSamples} = stackWeights(), threads = chosenThreads();
  const byStack = new Float64Array(sums.length), samples = [0, 0], byReason = REASONS.map(() => 0);
  let ofTasks = 0;
  for (let stack = 0; stack < sums.length; stack++) {
    if (!threads[data.stackThreads[stack]]) continue;
    byStack[stack] = sums[stack];
    samples[data.stackSides[stack]] += stackSamples[stack];
    if (data.stackTasks[stack]) ofTasks += sums[stack];
    else byReason[data.stackReasons[stack]] += sums[stack];
  }
  const nodes = nodeWeights(byStack);
  return {...nodes, samples, byReason, ofTasks, whole: pairAt(nodes.total, 0)};
});

// The same with no frame folded away.
const unfoldedWeights = cached(() => [weights()], () =>
  data.modes > 1 && frameMode() !== ALL_FRAMES ? nodeWeights(weights().byStack, ALL_FRAMES) : weights());

const functionWeights = cached(() => [weights()], () => {
  const {count, functions, isOutermost} = tree, self = zeros(data.names.length), total = zeros(data.names.length);
  weights().total.forEach((totals, side) => {
    const own = weights().self[side];
    for (let node = 1; node < count; node++) {
      self[side][functions[node]] += own[node];
      if (isOutermost[node]) total[side][functions[node]] += totals[node];
    }
  });
  const ids = [...data.names.keys()].filter(id => total.some(side => side[id] > 0));
  return {self, total, ids};
});

/** @param {number} id As --function does, this counts the function's frames that are folded away, if it has any. */
function weightsOfFunction(id) {
  /** @type {number[]} */
  const ofFunction = [];
  for (let node = 1; node < tree.count; node++) if (tree.functions[node] === id) ofFunction.push(node);
  const outermost = ofFunction.filter(node => tree.isOutermost[node]);
  const [shown, all] = [weights(), unfoldedWeights()].map(({total}) => sumOf(outermost.map(node => pairAt(total, node))));
  const isUnfolded = String(shown) !== String(all), nodes = isUnfolded ? unfoldedWeights() : weights();
  return {nodes, isUnfolded, total: all, self: sumOf(ofFunction.map(node => pairAt(nodes.self, node)))};
}

/** @param {Map<number, Pair>} sums @param {number} key @param {Pair} pair */
function addTo(sums, key, [now, before]) {
  const sum = sums.get(key) ?? [0, 0];
  if (now || before) sums.set(key, [sum[0] + now, sum[1] + before]);
}

/** @param {number} node Whether one of its callers is the same call: of its function, by its parent's. */
function repeatsCall(node) {
  const {parents, functions, isOutermost} = tree, callee = functions[node], caller = functions[parents[node]];
  if (isOutermost[node] || isOutermost[parents[node]]) return false;
  for (let above = parents[node]; above; above = parents[above]) if (functions[above] === callee && functions[parents[above]] === caller) return true;
  return false;
}

/**
 * A stack counts once for each caller and each callee, however often it recurses, as in call_tree_sum().
 * @param {number} id @param {NodeWeights} nodes
 */
function callsOf(id, {total}) {
  const {count, parents, functions} = tree;
  /** @type {Map<number, Pair>[]} */
  const [callers, callees] = [new Map(), new Map()];
  for (let node = 1; node < count; node++) {
    const callee = functions[node], caller = functions[parents[node]];
    if ((callee !== id && caller !== id) || repeatsCall(node)) continue;
    if (callee === id && caller) addTo(callers, caller, pairAt(total, node));
    if (caller === id) addTo(callees, callee, pairAt(total, node));
  }
  return {callers, callees};
}

/**
 * By frame. A stack that recurses counts where it is in the function last, as in tperf annotate.
 * @param {number} id @param {NodeWeights} nodes
 */
function lineWeightsOf(id, {self}) {
  const untilNextCall = addUp(self, id);
  /** @type {Map<number, Pair>[]} */
  const [selves, totals] = [new Map(), new Map()];
  for (let node = 1; node < tree.count; node++) {
    if (tree.functions[node] !== id) continue;
    addTo(selves, data.nodeFrames[node], pairAt(self, node));
    addTo(totals, data.nodeFrames[node], pairAt(untilNextCall, node));
  }
  return {selves, totals};
}
