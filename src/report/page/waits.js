// The split by reason, the places that wait, and the slowest stretches and waits.
'use strict';

/** @param {number} weight As format_time() has it. */
const time = weight => !weight ? '-' : weight < 999500 ? `${fixed(weight / 1e3, 0)} us` : amount(weight, true);

/** @param {number} reason */
function reasonMark(reason) {
  const mark = element('span', 'reason', REASONS[reason][0]);
  mark.style.background = REASONS[reason][1];
  return mark;
}

/** @param {string} verb @param {[number, string][]} parts @param {number} whole */
const partLines = (verb, parts, whole) =>
  parts.filter(([, text]) => text).map(([weight, text]) => element('div', 'quiet', `${verb} ${text}: ${percent(weight, whole)}`));

/** @param {WaitRow} row @param {number} index */
function waitRow(row, index) {
  const id = data.names.findIndex((name, at) => name === row.function && data.modules[at]);
  const place = id > 0 ? link(row.place, () => chooseFunction(id), `wait-${index}`) : row.place;
  const notes = [row.isTask && ' in tasks', row.blocksLoop && ' blocks its event loop'].filter(Boolean).join('');
  return tableRow([time(row.weight), row.count ? counted(row.count) : '-', time(row.count && row.weight / row.count), time(row.longest),
    reasonMark(row.reason), element('div', '', place, element('strong', '', notes), ...partLines('from', row.callers, row.weight),
      ...partLines('woken by', row.wakers, row.weight))], 4);
}

/** @param {SlowRow} row Shows its thread's stacks of that time. */
function showSpan({startNs, lengthNs, thread}) {
  const range = rangeBetween((startNs - data.fromNs) / data.intervalNs, (startNs + lengthNs - data.fromNs) / data.intervalNs);
  const only = [...data.threads.keys()].filter(index => data.threads[index][1] === thread);
  change({view: 'flame', range: range.join('.'), threads: ['only', ...only].join('.'), activity: 'both', zooms: '', skip: ''});
}

/** @param {string} id @param {string} title @param {SlowRow[]} rows */
const slowTable = (id, title, rows) => Object.assign(element('table', '', tableRow(['Start', 'Length', 'Thread', title], 2, 'th'),
  ...rows.map((row, index) => tableRow([link(`${(row.startNs / 1e9).toFixed(3)} s`, () => showSpan(row), `${id}-${index}`), time(row.lengthNs),
    row.thread, element('span', '', reasonMark(row.reason), ' ', row.place)], 2))), {id});

const drawWaitTables = cached(() => [], () => {
  byId('waits').replaceChildren(Object.assign(element('p', 'legend'), {id: 'reasons'}),
    element('p', 'quiet', `The tables are of the whole trace. ${data.wakersAdvice}`),
    Object.assign(element('table', '', tableRow(['Total', 'Count', 'Mean', 'Longest', 'Reason', 'Place'], 4, 'th'), ...(data.waits ?? []).map(waitRow)),
      {id: 'wait-places'}),
    slowTable('stretches', 'Longest stretches of work between two waits', data.stretches),
    slowTable('long-waits', 'Longest waits that are not idle', data.longWaits));
});

function drawWaits() {
  drawWaitTables();
  drawLegend(byId('reasons'), weights().byReason.flatMap((weight, reason) => weight ? [[`${REASONS[reason][0]} ${amount(weight)}`, REASONS[reason][1]]] : []));
}
