// The lines of the chosen function, with the weight of each.
'use strict';

const NEAR_LINES = 6; // As many as page_data.c embeds.

/** @param {number} file @param {Map<number, number>} frames By line. */
function sourceTable(file, frames) {
  const {frameSelves, frameTotals} = chosenWeights(), whole = rankOf(pairAt(functionWeights().total, +state.chosen));
  const lines = new Set(frames.keys());
  for (const line of frames.keys()) {
    for (let near = line - NEAR_LINES; near <= line + NEAR_LINES; near++) if (`${file}:${near}` in data.source) lines.add(near);
  }
  const rows = [...lines].sort((a, b) => a - b).flatMap((line, index, sorted) => {
    const [self, total] = [frameSelves, frameTotals].map(sums => sums.get(frames.get(line) ?? 0));
    const row = tableRow([self ? figures(self) : '', total ? figures(total) : '', String(line),
      element('span', 'code', data.source[`${file}:${line}`] ?? '')], 3);
    if (total && rankOf(total) >= whole / 10) row.className = 'warm';
    return data.hasSource && index && sorted[index - 1] + 1 < line ? [tableRow(['', '', '…', ''], 3), row] : [row];
  });
  const note = !data.hasSource ? 'The text is not in this page. Make it with --source to embed that.'
    : data.source[`${file}:newer`] ? 'This file is newer than the trace, so its lines may have moved.'
      : [...lines].some(line => `${file}:${line}` in data.source) ? '' : 'This file was not found. Give its folder with --source-dir.';
  return [element('p', 'quiet', note), element('table', '', tableRow(['Self', 'Total', 'Line', data.names[file]], 3, 'th'), ...rows)];
}

function drawSource() {
  if (!state.chosen) return byId('source').replaceChildren(element('p', '', 'Choose a function in the flame graph or the table first.'));
  /** @type {Map<number, Map<number, number>>} */
  const files = new Map();
  for (const frame of chosenWeights().frameTotals.keys()) {
    const file = data.files[frame];
    if (file) files.set(file, (files.get(file) ?? new Map()).set(data.lines[frame], frame));
  }
  const tables = [...files].flatMap(([file, frames]) => sourceTable(file, frames));
  const why = chosenWeights().frameTotals.size ? 'The trace has no lines for this function. Build with -g, or run tperf symbolize.'
    : 'This function has no samples that pass the filters.';
  byId('source').replaceChildren(element('h2', '', data.names[+state.chosen]), ...tables.length ? tables : [element('p', '', why)]);
}
