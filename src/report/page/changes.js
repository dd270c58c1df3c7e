// What has changed between the two sides of a diff. page_bases.c gives the bases and the thresholds. A frame's weights depend
// on the threads and the zoom that the reader chooses, so the page applies diff_verdict.c's formula itself; tests compare the two.
'use strict';

const [CHANGED, IN_STEP, NOISE] = [0, 1, 2];

// Threads that have no basis of their own are judged against that of the whole.
const diffBasis = cached(() => [weights()], () => {
  const {samples} = weights(), chosen = data.threads.filter((_, thread) => chosenThreads()[thread]);
  const own = data.diffBases.find(basis => String(basis.samples) === String(samples) &&
    chosen.every(([process, thread]) => (basis.process ?? process) === process && (basis.thread ?? thread) === thread));
  const [whole] = data.diffBases;
  return own ?? {...whole, headline: whole.scale === 1 ? 'Functions are compared by their amounts.'
    : `Functions are compared against those of the whole traces that have ${fixed(whole.scale, 2)} times as much.`};
});

/** @param {Pair} pair @param {number} scale @param {number} scaleVariance */
function noiseOf([now, before], scale, scaleVariance) {
  const {whole, samples} = weights(), [{repeats}] = data.diffBases;
  const [nowSample, beforeSample] = whole.map((weight, side) => (1 + repeats[side]) * weight / (samples[side] || 1));
  const {drift, leastDeviations, lightShare} = data.diffRules;
  const variance = scale * (now * beforeSample + before * nowSample) + (drift * now) ** 2 + (scale * before) ** 2 * (drift ** 2 + scaleVariance);
  const share = Math.max(now / (whole[0] || 1), before / (whole[1] || 1));
  return (leastDeviations + (share && Math.max(Math.log10(lightShare / share), 0))) * Math.sqrt(variance);
}

/** @param {Pair} pair @param {number} scale @param {number} scaleVariance */
function departsFrom(pair, scale, scaleVariance) {
  const {whole} = weights(), {leastChange, startUpShare} = data.diffRules, excess = pair[0] - scale * pair[1];
  const lag = excess * (1 - scale) > 0 ? Math.min(startUpShare * Math.min(...whole), ...pair) * (1 - scale) : 0;
  const {unread} = diffBasis();
  const unreadDifference = String(pair) === String(whole) ? 0 : Math.abs(unread[0] * whole[0] - scale * unread[1] * whole[1]);
  return Math.abs(excess) - unreadDifference >
    Math.max(Math.hypot(noiseOf(pair, scale, scaleVariance), lag), leastChange * Math.max(whole[0], scale * whole[1]));
}

/** @param {number} verdict @param {Pair} pair @param {number} scale */
function newChange(verdict, [now, before], scale) {
  const excess = now - scale * before, size = Math.abs(excess);
  return {verdict, excess, rank: size * (verdict ? 1 : Math.sqrt(size / Math.max(now, scale * before)))};
}

/** @param {Pair} pair */
function judge(pair) {
  const {scale, scaleVariance, isByShare, isAmbiguous} = diffBasis(), hasAmountChanged = departsFrom(pair, 1, 0);
  if (isByShare && !hasAmountChanged) return newChange(NOISE, pair, scale);
  if (departsFrom(pair, scale, scaleVariance)) return newChange(CHANGED, pair, scale);
  if (hasAmountChanged && isAmbiguous && !isByShare) return newChange(CHANGED, pair, 1);
  return newChange(hasAmountChanged ? IN_STEP : NOISE, pair, scale);
}

/** @param {Pair} pair */
const markOf = pair => data.marks[judge(pair).verdict];

/** @param {Pair} pair */
function changeText([now, before]) {
  const {isByShare, scale} = diffBasis(), change = isByShare ? 100 * (now - scale * before) / scale / (weights().whole[1] || 1) : now - before;
  return `${change < 0 ? '−' : '+'}${isByShare ? `${fixed(Math.abs(change), 1)} pt` : amount(Math.abs(change))}`;
}

/** @param {Pair} pair Its place in a table, where the highest comes first. */
function ranksOfChange(pair) {
  const {verdict, rank} = judge(pair);
  return [-verdict, rank, +pair.some(Boolean)];
}

/** @param {Pair} pair @returns {keyof typeof CHANGES} A call that only one side has is new or gone only beyond the noise. */
function changeOf(pair) {
  const [now, before] = pair, {verdict, excess} = judge(pair);
  return verdict ? 'same' : !before ? 'new' : !now ? 'gone' : excess > 0 ? 'grew' : 'shrank';
}
