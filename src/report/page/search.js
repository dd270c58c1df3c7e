// Finds functions by the names that are shown for them and their modules, and lists them.
'use strict';

const MAX_LISTED_MATCHES = 50;

// By id. Only functions have one.
const searchedTexts = cached(() => [], () => {
  const isFunction = new Uint8Array(data.names.length);
  for (let node = 1; node < tree.count; node++) isFunction[tree.functions[node]] = 1;
  return data.names.map((_, id) => isFunction[id] ? `${nameOf(id)}\n${moduleOf(id)}`.toLowerCase() : '');
});

// Null with no search. Text that is found as it stands, such as "g++", is no regular expression.
const matches = cached(() => [state.search.trim()], () => {
  const wanted = state.search.trim(), lowered = wanted.toLowerCase();
  if (!wanted) return null;
  const found = searchedTexts().map((text, id) => text.includes(lowered) || (text !== '' && data.names[id] === wanted));
  if (found.includes(true) || !/[\\^$.*+?()[\]{}|]/.test(wanted)) return {found, reading: ''};
  try {
    const pattern = new RegExp(wanted, 'im');
    return {found: searchedTexts().map(text => text !== '' && pattern.test(text)), reading: 'No name has that text, so it is read as a regular expression.'};
  } catch {
    return {found, reading: 'Nor is it a valid regular expression.'};
  }
});

// By node: whether it or a caller is a match.
const underMatch = cached(() => [matches()], () => {
  const {count, parents, functions} = tree, found = matches()?.found ?? [], isUnder = new Uint8Array(count);
  for (let node = 1; node < count; node++) isUnder[node] = isUnder[parents[node]] || (found[functions[node]] ? 1 : 0);
  return isUnder;
});

/** @param {BySide} total By node, the weight of the stacks that have a match there or further in. */
function weighMatches(total) {
  const {count, parents, functions} = tree, found = matches()?.found ?? [];
  return total.map(totals => {
    const matched = new Float64Array(count);
    for (let node = count - 1; node > 0; node--) {
      if (found[functions[node]]) matched[node] = totals[node];
      matched[parents[node]] += matched[node];
    }
    return matched;
  });
}

const matchedOfAll = cached(() => [matches(), weights()], () => weighMatches(weights().total));
const matchedInGraph = cached(() => [matches(), callGraph()], () => otherZooms().length ? weighMatches(callGraph().total) : matchedOfAll());

/** @param {Frame[]} frames How much of their width has a match, in them or in the frames that the graph has below them. */
function matchedShareOf(frames) {
  const isUnder = underMatch(), matched = state.invert ? [] : matchedInGraph();
  /** @type {Pair} */
  const weight = [0, 0];
  for (const side of data.traces.keys()) {
    for (const {nodes, shares} of frames) {
      nodes.forEach((node, index) => { weight[side] += state.invert ? isUnder[node] * shares[2 * index + side] : matched[side][node]; });
    }
  }
  return sizeOf({weight}) / sizeOf({weight: sumOf(frames.map(frame => frame.weight))});
}

const drawMatches = cached(() => [matches(), weights(), state.view], () => {
  const search = matches();
  byId('matches').hidden = !search;
  if (!search) return;
  const {total, ids} = functionWeights(), listed = ids.filter(id => search.found[id]);
  const sum = listed.length ? `${figures(pairAt(matchedOfAll(), 0))} matched, in ${plural(listed.length, 'function')}.`
    : 'No function or library that is shown matches.';
  const unfolded = unfoldedWeights() === weights() ? null : pairAt(weighMatches(unfoldedWeights().total), 0);
  const hasFolded = unfolded && String(unfolded) !== String(pairAt(matchedOfAll(), 0));
  byId('matched').replaceChildren(`${sum} ${search.reading}`,
    ...hasFolded ? [` With the frames that are folded away, ${figures(unfolded)} matched. `, unfoldLink('unfold-matches')] : []);
  listed.sort((a, b) => Math.max(...pairAt(total, b)) - Math.max(...pairAt(total, a)));
  const items = listed.slice(0, MAX_LISTED_MATCHES).map(id =>
    element('li', '', `${figures(pairAt(total, id))} `, functionLink(id, 'match')));
  if (listed.length > items.length) items.push(element('li', '', link('All of them', () => change({view: 'functions'}), 'all-matches')));
  byId('match-list').replaceChildren(...state.view === 'functions' ? [] : items);
});
