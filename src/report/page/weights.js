// The weights of the tree's nodes and of the functions, under the filters.
'use strict';

/** @typedef {Float64Array[]} BySide For each side, an array by node or by function. */

/** @param {number} length @returns {BySide} */
const zeros = length => data.traces.map(() => new Float64Array(length));

/** @param {BySide} arrays @param {number} index @returns {Pair} */
const pairAt = (arrays, index) => [arrays[0][index], arrays.length > 1 ? arrays[1][index] : 0];

/** @param {BySide} self @param {number} stopAt A function whose nodes add nothing to their parents. */
function addUp(self, stopAt = -1) {
  const {count, parents, functions} = tree;
  return self.map(own => {
    const total = own.slice();
    for (let node = count - 1; node > 0; node--) if (functions[node] !== stopAt) total[parents[node]] += total[node];
    return total;
  });
}

const weights = cached(() => [state.frames, state.activity, state.threads, state.range], () => {
  const {stackLeaves, stackThreads, stackSides, stackWaits, cellIntervals, cellSamples, cellWeights} = data;
  const self = zeros(tree.count), samples = [0, 0], threads = chosenThreads();
  const [first = 0, end = Infinity] = numbersOf(state.range), unwanted = ['waiting', 'running'].indexOf(state.activity);
  const firstLeaf = data.modes > 1 ? stackThreads.length * ['language', 'all', 'native'].indexOf(state.frames) : 0;
  for (let cell = 0; cell < cellStacks.length; cell++) {
    const stack = cellStacks[cell], interval = cellIntervals[cell];
    if (interval < first || interval >= end || !threads[stackThreads[stack]] || stackWaits[stack] === unwanted) continue;
    self[stackSides[stack]][stackLeaves[firstLeaf + stack]] += cellWeights[cell];
    samples[stackSides[stack]] += cellSamples[cell];
  }
  const total = addUp(self);
  return {self, total, samples, whole: pairAt(total, 0)};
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

// In a stack that recurses, the caller is that of the outermost call, and all else is of the innermost.
const chosenWeights = cached(() => [weights(), state.chosen], () => {
  const {count, parents, functions, isOutermost} = tree, {self, total} = weights(), chosen = +state.chosen;
  const untilNextCall = addUp(self, chosen);
  /** @type {Map<number, Pair>[]} */
  const [callers, callees, frameSelves, frameTotals] = [new Map(), new Map(), new Map(), new Map()];
  for (let node = 1; node < count; node++) {
    const caller = functions[parents[node]];
    if (functions[node] !== chosen) {
      if (caller === chosen) addTo(callees, functions[node], pairAt(untilNextCall, node));
      continue;
    }
    if (isOutermost[node] && caller) addTo(callers, caller, pairAt(total, node));
    addTo(frameSelves, data.nodeFrames[node], pairAt(self, node));
    addTo(frameTotals, data.nodeFrames[node], pairAt(untilNextCall, node));
  }
  return {callers, callees, frameSelves, frameTotals};
});
