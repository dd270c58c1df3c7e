// Two functions for V8 to compile.
function hotInner(seed) {
  for (let i = 0; i < 1e5; i++) seed = (seed * 31 + i) % 1000003;
  return seed;
}

function hotOuter() {
  let seed = 1;
  while (process.cpuUsage().user < 1e6) seed = hotInner(seed);
  return seed;
}

hotOuter();
