// What only the page of one heap has: its measures, its blocks, and the user's functions that hold most.
'use strict';

/** @type {Record<string, string>} */
const HEAP_MEASURES = {objects: 'blocks not freed', alloc_objects: 'blocks allocated', alloc_space: 'bytes allocated',
  space: 'bytes not freed', temporary_objects: 'blocks that were freed at once'}; // In the order of enum heap_measure.
/** @type {Record<string, string>} */
const BLOCKS_OF = {space: 'objects', alloc_space: 'alloc_objects'};
const LEADERS = 3;

const hasMeasures = () => Boolean(data.isHeap) && !isDiff();
const unitShown = () => hasMeasures() ? state.measure : data.unit;
const isOfBytes = () => hasMeasures() ? state.measure in BLOCKS_OF : Boolean(data.isBytes);
// Such a measure has a level at each moment, and its cells are the changes of that.
const isOfLiveMemory = () => hasMeasures() && ['space', 'objects'].includes(state.measure);
/** @param {string} measure @returns {(stack: number) => boolean} */
function measuredBy(measure) {
  const index = hasMeasures() ? Object.keys(HEAP_MEASURES).indexOf(measure) : 0;
  return stack => data.stackMeasures[stack] === index;
}

/** @param {string} measure By the user's function, under the filters. */
function sumsOfPlaces(measure) {
  const {sums} = sumCells(measuredBy(measure)), threads = chosenThreads();
  /** @type {Map<number, Pair>} */
  const places = new Map();
  sums.forEach((weight, stack) => { if (weight && threads[data.stackThreads[stack]]) addTo(places, topFunctionOf(stack), [weight, 0]); });
  return places;
}

const heapPlaces = cached(() => [weights()], () => ({
  weights: [...sumsOfPlaces(state.measure)].sort((a, b) => b[1][0] - a[1][0]),
  blocks: state.measure in BLOCKS_OF ? sumsOfPlaces(BLOCKS_OF[state.measure]) : null}));

/** @param {string} amounts */
function describeHeap(amounts) {
  const blocks = hasMeasures() && heapPlaces().blocks, leftOut = hasMeasures() && data.leftOutByMeasure[state.measure];
  return [`Heap, ${HEAP_MEASURES[unitShown()]} (${unitShown()}): ${amounts}`, blocks && ` in ${plural(sumOf([...blocks.values()])[0], 'block')}`,
    state.range && isOfLiveMemory() && ', of the stacks that grew in the range',
    leftOut && ` · left out: ${amount(leftOut)} that is suppressed or that a runtime keeps for itself`].filter(Boolean).join('');
}

const drawLeaders = cached(() => [weights()], () => {
  const {weights: places, blocks} = heapPlaces();
  byId('leaders').replaceChildren(...places.slice(0, LEADERS).flatMap(([id, [weight]], rank) => [rank ? ' · ' : 'Most in ',
    link(nameOf(id), () => chooseFunction(id), `leader-${rank}`),
    ` ${percent(weight, weights().whole[0])}, ${amount(weight)}${blocks ? ` in ${plural(blocks.get(id)?.[0] ?? 0, 'block')}` : ''}`]));
});
