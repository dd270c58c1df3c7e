// A slow program for docs/guide.md: it looks words up in a list.
'use strict';

/** @param {string[]} words */
function unique(words) {
  return words.filter(function isFirst(word, i) { return words.indexOf(word) === i; });
}

console.log(unique(Array.from({length: 24000}, (_, i) => `word${i % 6000}`)).length, 'different words');
