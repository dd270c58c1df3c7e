// The table of functions, and the callers and callees of one.
'use strict';

const ROWS_AT_A_TIME = 200;
let shownRows = ROWS_AT_A_TIME;

/** @param {number} id */
const chooseFunction = id => change({view: 'functions', chosen: String(id)});

/** @param {number} id @param {string} place */
function functionLink(id, place) {
  const made = link(nameOf(id), () => chooseFunction(id), `${place}-${id}`);
  made.title = data.names[id];
  return element('span', '', made, ' ', element('span', 'quiet', moduleOf(id)));
}

/** @param {Pair} pair In a diff, the largest changes come first. */
const rankOf = ([now, before]) => Math.abs(now - before);

function sortedFunctions() {
  const {self, total, ids} = functionWeights(), found = matches(), column = state.sort.replace('-', '');
  const sign = state.sort.startsWith('-') ? -1 : 1, listed = ids.filter(id => !found || found[id]);
  if (column === 'function') return listed.sort((a, b) => sign * (nameOf(a) < nameOf(b) ? -1 : 1));
  const [first, second] = (column === 'total' ? [total, self] : [self, total]).map(sums =>
    Float64Array.from(data.names, (_, id) => rankOf(pairAt(sums, id))));
  return listed.sort((a, b) => sign * (first[b] - first[a] || second[b] - second[a]));
}

function drawFunctionTable() {
  const {self, total} = functionWeights(), listed = sortedFunctions();
  const head = tableRow(['Self', 'Total', 'Function'].map(title => {
    const column = title.toLowerCase(), arrow = state.sort === column ? ' ▼' : state.sort === `-${column}` ? ' ▲' : '';
    return link(title + arrow, () => change({sort: state.sort === column ? `-${column}` : column}), `sort-${column}`);
  }), 2, 'th');
  const rows = listed.slice(0, shownRows).map(id => {
    const row = tableRow([figures(pairAt(self, id)), figures(pairAt(total, id)), functionLink(id, 'function')], 2);
    if (id === +state.chosen) row.className = 'chosen';
    return row;
  });
  const more = link(`Show more of the ${counted(listed.length)}`, () => { shownRows += ROWS_AT_A_TIME; draw(); }, 'more');
  more.hidden = rows.length === listed.length;
  byId('all-functions').replaceChildren(element('table', '', head, ...rows), more);
}

/** @param {string} title @param {Map<number, Pair>} calls */
function callTable(title, calls) {
  const rows = [...calls].sort((a, b) => rankOf(b[1]) - rankOf(a[1])).slice(0, shownRows)
    .map(([id, pair]) => tableRow([figures(pair), functionLink(id, title)], 1));
  return Object.assign(element('table', '', tableRow(['Total', rows.length ? title : `${title}: none`], 1, 'th'), ...rows),
    {id: title.toLowerCase()});
}

function drawFunctions() {
  drawFunctionTable();
  if (!state.chosen) return byId('calls').replaceChildren(element('p', 'quiet', 'Choose a function to see its callers and callees.'));
  const {callers, callees} = chosenWeights();
  byId('calls').replaceChildren(element('h2', '', data.names[+state.chosen]),
    link('Its source lines', () => change({view: 'source'}), 'open-source'), callTable('Callers', callers), callTable('Callees', callees));
}
