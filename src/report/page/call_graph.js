// The frames of the flame graph. Each is made only when it is needed, so inverting costs no more than drawing.
'use strict';

/**
 * @typedef {object} Frame
 * @property {number} id Its function.
 * @property {Frame|null} parent
 * @property {number} depth
 * @property {Pair} weight
 * @property {number[]} nodes Those of the tree that it stands for.
 * @property {number[]} shares If inverted, each node's two weights that belong to this frame.
 * @property {Frame[]} [children] The widest first.
 */

/** @param {number} id @param {Frame|null} parent @returns {Frame} */
const newFrame = (id, parent) => ({id, parent, depth: parent ? parent.depth + 1 : 0, weight: [0, 0], nodes: [], shares: []});

/** @param {{weight: Pair}} frame In a diff, both runs count, so that calls which have gone are still seen. */
function sizeOf({weight: [now, before]}) {
  if (!isDiff() || state.widths !== 'both') return isDiff() && state.widths === 'old' ? before : now;
  return now + diffBasis().scale * before;
}

const callGraph = cached(() => [weights(), state.invert, JSON.stringify(otherZooms()), state.widths], () => {
  const {byStack, self, total} = otherZooms().length ? nodeWeights(weightsWithinZooms()) : weights();
  const root = {...newFrame(0, null), weight: pairAt(total, 0), nodes: [0]};
  return {byStack, self, total, root: /** @type {Frame} */ (root), slots: new Uint32Array(state.invert ? tree.count : 0)};
});

/** @param {Frame} frame @param {(node: number, now: number, before: number) => void} visit */
function visitNext(frame, visit) {
  const {self, total} = callGraph(), {count, parents, firstChildren, nextSiblings} = tree;
  const [now, before] = state.invert ? self : total;
  if (!state.invert) {
    for (const node of frame.nodes) {
      for (let child = firstChildren[node]; child; child = nextSiblings[child]) visit(child, now[child], before ? before[child] : 0);
    }
  } else if (frame.parent) {
    frame.nodes.forEach((node, index) => visit(parents[node], frame.shares[2 * index], frame.shares[2 * index + 1]));
  } else {
    for (let node = 1; node < count; node++) visit(node, now[node], before ? before[node] : 0);
  }
}

/** @param {Frame} frame */
function childrenOf(frame) {
  if (frame.children) return frame.children;
  /** @type {Map<number, Frame>} */
  const children = new Map(), {slots} = callGraph(), isInverted = Boolean(state.invert);
  visitNext(frame, (node, now, before) => {
    if (!node || !(now || before)) return;
    const id = tree.functions[node];
    let child = children.get(id);
    if (!child) children.set(id, child = newFrame(id, frame));
    child.weight[0] += now;
    child.weight[1] += before;
    if (!isInverted) {
      child.nodes.push(node);
    } else if (child.nodes[slots[node]] === node) { // Two callees have led to one caller.
      child.shares[2 * slots[node]] += now;
      child.shares[2 * slots[node] + 1] += before;
    } else {
      slots[node] = child.nodes.push(node) - 1;
      child.shares.push(now, before);
    }
  });
  return frame.children = [...children.values()].filter(sizeOf).sort((a, b) => sizeOf(b) - sizeOf(a) || a.id - b.id);
}

/** @param {Frame} frame The frames from the root's child down to it. */
function pathTo(frame) {
  const path = [];
  for (let at = frame; at.parent; at = at.parent) path.push(at);
  return path.reverse();
}

/** @param {Frame} frame */
const idsTo = frame => pathTo(frame).map(each => each.id);

/** @param {number[]} path The frame at its end, or as far along it as the filters leave any. */
function frameAt(path) {
  let frame = callGraph().root;
  for (const id of path) {
    const child = childrenOf(frame).find(each => each.id === id);
    if (!child) break;
    frame = child;
  }
  return frame;
}
