// What page_data.c wrote, and an index of its tree.
'use strict';

/**
 * @typedef {{title: string, command: string, lost: number, unfinished: number, isCutShort: number,
 *            labels: string, scaling: string, startedAtMs: number, durationNs: number, leftOut: number}} Trace
 * @typedef {{samples: Pair, repeats: Pair, unread: Pair, scale: number, scaleVariance: number, isByShare: number,
 *            isAmbiguous: number, headline: string, process?: string, thread?: string}} DiffBasis
 * As in diff_verdict.h, for the whole or for the part that it names.
 * @typedef {{reason: number, isTask: number, blocksLoop: number, weight: number, count: number, longest: number, place: string,
 *            function: string, callers: [number, string][], wakers: [number, string][]}} WaitRow A count or length of zero is unknown.
 * @typedef {{startNs: number, lengthNs: number, reason: number, place: string, thread: string}} SlowRow
 *
 * A frame is a function, or one line of its base. Frames, modules and files have ids among `names`.
 * A node is a frame under a parent, and node 0 is the root. A stack is a thread with a leaf for each
 * choice of frames, and a cell is its weight in one interval. A step is a difference: to the node's own
 * index, or to the cell before.
 * @typedef {object} Data
 * @property {Trace[]} traces The new one, and in a diff the old. A side is an index into these.
 * @property {string} unit
 * @property {string} filters
 * @property {number} isTime
 * @property {number} isBytes
 * @property {number} isHeap
 * @property {number} hasSource
 * @property {number} modes How many choices of frames there are.
 * @property {number} firstMode
 * @property {number} fromNs
 * @property {number} intervalNs Zero if there is no timeline.
 * @property {string[]} names
 * @property {string[]} shortNames Empty where that is the name.
 * @property {number[]} modules
 * @property {number[]} kinds
 * @property {number[]} owners As in a frame_owner: 0 for the system's code, 1 for a dependency's and 2 for the user's.
 * @property {number[]} bases
 * @property {number[]} files
 * @property {number[]} lines
 * @property {number[]} nodeParentSteps
 * @property {number[]} nodeFrames
 * @property {number[]} stackLeaves For one mode after another.
 * @property {number[]} stackThreads
 * @property {number[]} stackSides
 * @property {number[]} stackReasons Indexes into REASONS.
 * @property {number[]} stackTasks Whether each is of tasks, whose time is no thread's.
 * @property {number[]} stackMeasures Indexes into HEAP_MEASURES for one heap, and otherwise zeros.
 * @property {Record<string, number>} leftOutByMeasure
 * @property {[string, string][]} threads The labels of each one's process, and its own.
 * @property {number[]} cellStackSteps
 * @property {number[]} cellIntervals
 * @property {number[]} cellSamples
 * @property {number[]} cellWeights
 * @property {WaitRow[]} [waits] Only a single profile with waits has these and the next three.
 * @property {SlowRow[]} stretches
 * @property {SlowRow[]} longWaits
 * @property {string} wakersAdvice
 * @property {DiffBasis[]} diffBases Only a diff has these and the next two.
 * @property {Record<'leastDeviations'|'leastChange'|'drift'|'lightShare'|'startUpShare', number>} diffRules
 * @property {string[]} marks By verdict.
 * @property {Record<string, string>} source By "FILE:LINE". "FILE:changed:SIDE" marks a file that may have changed since
 *           that side ran, and "FILE:doubt" one that may be a namesake.
 */

/** @type {Data} */
let data;
/** @type {ReturnType<typeof indexTree>} */
let tree;
/** @type {Uint32Array} */
let cellStacks;

const isDiff = () => data.traces.length > 1;

function indexTree() {
  const count = data.nodeFrames.length;
  const parents = new Uint32Array(count), functions = new Uint32Array(count);
  const firstChildren = new Uint32Array(count), nextSiblings = new Uint32Array(count);
  for (let node = count - 1; node > 0; node--) {
    const parent = parents[node] = node - data.nodeParentSteps[node], frame = data.nodeFrames[node];
    functions[node] = data.bases[frame] || frame;
    nextSiblings[node] = firstChildren[parent];
    firstChildren[parent] = node;
  }
  // A stack that recurses counts once for a function: at its outermost call.
  const isOutermost = new Uint8Array(count), onPath = new Uint32Array(data.names.length);
  for (let node = firstChildren[0]; node;) {
    isOutermost[node] = onPath[functions[node]]++ ? 0 : 1;
    if (firstChildren[node]) {
      node = firstChildren[node];
      continue;
    }
    for (; node && (onPath[functions[node]]--, !nextSiblings[node]);) node = parents[node];
    node = nextSiblings[node];
  }
  return {count, parents, functions, firstChildren, nextSiblings, isOutermost};
}

/** @param {Data} profile */
function loadData(profile) {
  data = profile;
  tree = indexTree();
  let stack = 0;
  cellStacks = Uint32Array.from(data.cellStackSteps, step => stack += step);
}

/** @param {number} mode For each stack, its leaf under that choice of frames. */
const leavesOf = mode => data.stackLeaves.slice(mode * data.stackThreads.length, (mode + 1) * data.stackThreads.length);

/** @param {number} leaf The functions from there to the root. */
function functionsAbove(leaf) {
  const ids = [];
  for (let node = leaf; node; node = tree.parents[node]) ids.push(tree.functions[node]);
  return ids;
}
