// Unpacks the page's script and its data, and starts the script. All the scripts share one scope.
'use strict';

/** @param {string} id */
const byId = id => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} id Of an element that html.c has filled. */
function unpack(id) {
  const text = atob(byId(id).textContent ?? ''), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate')));
}

document.addEventListener('DOMContentLoaded', async () => {
  let script, profile;
  try {
    [script, profile] = await Promise.all([unpack('script').text(), unpack('data').json()]);
  } catch (error) {
    byId('title').textContent = `This page is damaged, or the browser is too old for it (${error}). Make it again with tperf report.`;
    return;
  }
  document.head.append(Object.assign(document.createElement('script'), {text: script}));
  start(profile);
});
