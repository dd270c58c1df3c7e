// The table of functions, and the callers and callees of one.
'use strict';

const ROWS_AT_A_TIME = 200, MEASURES = ['by itself', 'with its callees'];
let shownRows = ROWS_AT_A_TIME;

/** @param {number} id */
const chooseFunction = id => change({view: 'functions', chosen: String(id)});

/** @param {number} id @param {string} place */
function functionLink(id, place) {
  const made = link(nameOf(id), () => chooseFunction(id), `${place}-${id}`);
  made.title = data.names[id];
  return element('span', '', made, ' ', element('span', 'quiet', moduleOf(id)));
}

/** @param {string} id */
const unfoldLink = id => link('Show all frames', () => changeGraph({frames: 'all'}), id);

/** @param {Pair} pair */
const ranksOf = pair => isDiff() ? ranksOfChange(pair) : [pair[0]];

/** @param {number[]} ids @param {(id: number) => number[]} ranksOfId The highest comes first, and each later rank settles ties. */
function sortByRanks(ids, ranksOfId) {
  return ids.map(id => ({id, ranks: ranksOfId(id)})).sort((a, b) => {
    const index = a.ranks.findIndex((rank, at) => rank !== b.ranks[at]);
    return index < 0 ? a.id - b.id : b.ranks[index] - a.ranks[index];
  }).map(({id}) => id);
}

const isByTotal = () => state.sort.endsWith('total');

const sortedFunctions = cached(() => [functionWeights(), matches(), state.sort], () => {
  const {self, total, ids} = functionWeights(), found = matches()?.found, listed = ids.filter(id => !found || found[id]);
  const measures = isByTotal() ? [total] : isDiff() ? [self] : [self, total];
  const sorted = state.sort.endsWith('function') ? listed.sort((a, b) => nameOf(a) < nameOf(b) ? -1 : 1)
    : sortByRanks(listed, id => measures.flatMap(sums => ranksOf(pairAt(sums, id))));
  return state.sort.startsWith('-') ? sorted.reverse() : sorted;
});

/** @param {Pair} pair @param {HTMLElement} name The columns are those of tperf diff. */
function changeRow(pair, name) {
  const {whole} = weights(), change = element('span', 'change', changeText(pair));
  if (markOf(pair)) name.append(' ', element('span', 'mark quiet', markOf(pair)));
  else Object.assign(change.style, {background: CHANGES[changeOf(pair)][1], color: '#111'});
  return tableRow([change, figure(pair[1], whole[1]), figure(pair[0], whole[0]), name], 3);
}

/** @param {string} column @param {string} title */
function sortLink(column, title) {
  const arrow = state.sort === column ? ' ▼' : state.sort === `-${column}` ? ' ▲' : '';
  return link(title + arrow, () => change({sort: state.sort === column ? `-${column}` : column}), `sort-${column}`);
}

function functionsHead() {
  const name = sortLink('function', 'Function');
  if (!isDiff()) return tableRow([sortLink('self', 'Self'), sortLink('total', 'Total'), name], 2, 'th');
  const measures = [sortLink('self', MEASURES[0]), sortLink('total', MEASURES[1])];
  measures[+!isByTotal()].classList.add('unused');
  return tableRow(['Change', 'Old', 'New', element('span', '', name, ', ', measures[0], ' | ', measures[1])], 3, 'th');
}

/** @param {number} id */
function functionRow(id) {
  const {self, total} = functionWeights(), [whole] = weights().whole, name = functionLink(id, 'function');
  const row = isDiff() ? changeRow(pairAt(isByTotal() ? total : self, id), name)
    : tableRow([figure(self[0][id], whole), figure(total[0][id], whole), name], 2);
  if (id === +state.chosen) row.className = 'chosen';
  return row;
}

function hasChanges() {
  const {self, total, ids} = functionWeights();
  return ids.some(id => judge(pairAt(isByTotal() ? total : self, id)).verdict === CHANGED);
}

function drawFunctionTable() {
  const listed = sortedFunctions(), shown = listed.slice(0, shownRows), rows = shown.map(functionRow);
  if (!shown.includes(+state.chosen) && functionWeights().ids.includes(+state.chosen)) {
    rows.push(tableRow([...isDiff() ? [''] : [], '', '', '…'], 0), functionRow(+state.chosen));
  }
  const more = link(`Show more of the ${counted(listed.length)}`, () => { shownRows += ROWS_AT_A_TIME; draw(); }, 'more');
  more.hidden = shown.length === listed.length;
  byId('all-functions').replaceChildren(element('p', '', isDiff() && !hasChanges() ? `No function has changed beyond the noise, ${MEASURES[+isByTotal()]}.` : ''),
    element('table', '', functionsHead(), ...rows), more);
}

/** @param {string} title @param {Map<number, Pair>} calls */
function callTable(title, calls) {
  /** @param {number} id @returns {Pair} */
  const pairOf = id => calls.get(id) ?? [0, 0];
  const ids = sortByRanks([...calls.keys()], id => [Math.abs(pairOf(id)[0] - pairOf(id)[1])]);
  const columns = isDiff() ? ['Change', 'Old', 'New'] : ['Total'];
  const rows = ids.slice(0, shownRows).map(id => isDiff() ? changeRow(pairOf(id), functionLink(id, title))
    : tableRow([figure(pairOf(id)[0], weights().whole[0]), functionLink(id, title)], 1));
  const note = !ids.length ? ': none' : ids.length > rows.length ? `: the first ${rows.length} of ${counted(ids.length)}` : '';
  return Object.assign(element('table', '', tableRow([...columns, title + note], columns.length, 'th'), ...rows), {id: title.toLowerCase()});
}

const drawCalls = cached(() => [weights(), state.chosen, shownRows], () => {
  byId('calls').hidden = !state.chosen;
  if (!state.chosen) return;
  const id = +state.chosen, {nodes, isUnfolded, self, total} = weightsOfFunction(id), {callers, callees} = callsOf(id, nodes);
  byId('calls').replaceChildren(...functionTitle(id),
    element('p', '', `Total ${figures(total)}`),
    element('p', '', `Self ${figures(self)} · `, link('Its source lines', () => change({view: 'source'}), 'open-source')),
    element('p', 'quiet', ...isUnfolded ? ['This counts its frames that the other views fold away. ', unfoldLink('unfold-calls')] : []),
    callTable('Callers', callers), callTable('Callees', callees));
  byId('calls').scrollTop = 0;
});

const showFirstRows = cached(() => [state.sort, state.search], () => { byId('all-functions').scrollTop = 0; });

/** @param {boolean} isNewChoice */
function drawFunctions(isNewChoice) {
  drawFunctionTable();
  drawCalls();
  showFirstRows();
  if (isNewChoice) revealRow(byId('all-functions'), document.querySelector('tr.chosen'));
}
