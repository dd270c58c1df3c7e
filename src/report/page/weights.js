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

// By stack, within the range and of the chosen activity.
const stackWeights = cached(() => [state.activity, state.range], () => {
  const {cellIntervals, cellSamples, cellWeights} = data, [first = 0, end = Infinity] = numbersOf(state.range);
  const sums = new Float64Array(data.stackThreads.length), samples = new Float64Array(sums.length);
  for (let cell = 0; cell < cellStacks.length; cell++) {
    if (cellIntervals[cell] < first || cellIntervals[cell] >= end) continue;
    sums[cellStacks[cell]] += cellWeights[cell];
    samples[cellStacks[cell]] += cellSamples[cell];
  }
  for (let stack = 0; stack < sums.length; stack++) if (!isOfChosenActivity(stack)) sums[stack] = samples[stack] = 0;
  return {sums, samples};
});

/** @param {Float64Array} byStack */
function nodeWeights(byStack) {
  const self = zeros(tree.count), leaves = leavesOf(frameMode());
  for (let stack = 0; stack < byStack.length; stack++) self[data.stackSides[stack]][leaves[stack]] += byStack[stack];
  return {byStack, self, total: addUp(self)};
}

const weights = cached(() => [stackWeights(), state.frames, state.threads], () => {
  const {sums, samples: stackSamples} = stackWeights(), threads = chosenThreads();
  const byStack = new Float64Array(sums.length), samples = [0, 0], waiting = [0, 0];
  for (let stack = 0; stack < sums.length; stack++) {
    if (!threads[data.stackThreads[stack]]) continue;
    byStack[stack] = sums[stack];
    samples[data.stackSides[stack]] += stackSamples[stack];
    waiting[data.stackSides[stack]] += data.stackWaits[stack] * sums[stack];
  }
  const nodes = nodeWeights(byStack);
  return {...nodes, samples, waiting, whole: pairAt(nodes.total, 0)};
});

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

/** @param {Map<number, Pair>} sums @param {number} key @param {Pair} pair */
function addTo(sums, key, [now, before]) {
  const sum = sums.get(key) ?? [0, 0];
  if (now || before) sums.set(key, [sum[0] + now, sum[1] + before]);
}

/**
 * A stack counts once for a key, however often it recurses, as in call_tree_sum().
 * @param {(node: number) => number} keyOf Zero for a node that does not count.
 */
function sumOncePerStack(keyOf) {
  const {total} = weights(), onPath = new Uint32Array(data.names.length);
  /** @type {Map<number, Pair>} */
  const sums = new Map();
  walkTree(tree, node => {
    const key = keyOf(node);
    if (key && !onPath[key]++) addTo(sums, key, pairAt(total, node));
  }, node => onPath[keyOf(node)]--);
  return sums;
}

/** @param {number} id */
function callsOf(id) {
  const {parents, functions} = tree;
  return {callers: sumOncePerStack(node => functions[node] === id ? functions[parents[node]] : 0),
    callees: sumOncePerStack(node => functions[parents[node]] === id ? functions[node] : 0)};
}

/** @param {number} id By frame. A stack that recurses counts where it is in the function last, as in tperf annotate. */
function lineWeightsOf(id) {
  const {self} = weights(), untilNextCall = addUp(self, id);
  /** @type {Map<number, Pair>[]} */
  const [selves, totals] = [new Map(), new Map()];
  for (let node = 1; node < tree.count; node++) {
    if (tree.functions[node] !== id) continue;
    addTo(selves, data.nodeFrames[node], pairAt(self, node));
    addTo(totals, data.nodeFrames[node], pairAt(untilNextCall, node));
  }
  return {selves, totals};
}
