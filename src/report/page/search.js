// Finds functions by their names or their modules', and lists them.
'use strict';

const MAX_LISTED_MATCHES = 50;

const searchedTexts = cached(() => [], () => data.names.map((name, id) =>
  name && [name, data.shortNames[id], moduleOf(id)].join('\n').toLowerCase()));

// By function, or null with no search. Text that is found as it stands, such as "g++", is no regular expression.
const matches = cached(() => [state.search.trim()], () => {
  const wanted = state.search.trim(), lowered = wanted.toLowerCase();
  if (!wanted) return null;
  const found = searchedTexts().map(text => text.includes(lowered));
  try {
    const pattern = new RegExp(wanted, 'im');
    return found.includes(true) ? found : searchedTexts().map(text => text !== '' && pattern.test(text));
  } catch {
    return found;
  }
});

/** @param {boolean[]} found @returns {Pair} The weight of the stacks that have a match. */
function weighMatches(found) {
  const {count, parents, functions} = tree, {total} = weights(), isUnderMatch = new Uint8Array(count);
  /** @type {Pair} */
  const sum = [0, 0];
  for (let node = 1; node < count; node++) {
    if (!isUnderMatch[parents[node]] && !found[functions[node]]) continue;
    isUnderMatch[node] = 1;
    if (!isUnderMatch[parents[node]]) total.forEach((totals, side) => { sum[side] += totals[node]; });
  }
  return sum;
}

const drawMatches = cached(() => [matches(), weights(), state.view], () => {
  const found = matches();
  byId('matches').hidden = !found;
  if (!found) return;
  const {total, ids} = functionWeights(), listed = ids.filter(id => found[id]);
  byId('matched').textContent = listed.length ? `${figures(weighMatches(found))} matched, in ${counted(listed.length)} functions`
    : 'No function or library matches, as text or as a regular expression.';
  listed.sort((a, b) => Math.max(...pairAt(total, b)) - Math.max(...pairAt(total, a)));
  const items = listed.slice(0, MAX_LISTED_MATCHES).map(id =>
    element('li', '', `${figures(pairAt(total, id))} `, functionLink(id, 'match')));
  if (listed.length > items.length) items.push(element('li', '', link('All of them', () => change({view: 'functions'}), 'all-matches')));
  byId('match-list').replaceChildren(...state.view === 'functions' ? [] : items);
});
