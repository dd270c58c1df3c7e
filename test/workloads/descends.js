// descends DEPTH SECONDS: uses so much CPU time under so many calls, and prints the share of the time for which it
// was held up.
function spin(seconds) {
  const start = performance.now();
  let last = start, heldUp = 0;
  while (last < start + 1000 * seconds) {
    const now = performance.now();
    if (now - last > 0.002) heldUp += now - last;
    last = now;
  }
  return heldUp / 1000 / seconds;
}

function descend(depth, seconds) {
  return depth ? descend(depth - 1, seconds) : spin(seconds);
}

for (let i = 0; i < 200; i++) descend(+process.argv[2], 0.001);
const shares = [];
for (const end = process.cpuUsage().user + 1e6 * process.argv[3]; process.cpuUsage().user < end;)
  shares.push(descend(+process.argv[2], 0.05));
console.log(shares.reduce((sum, share) => sum + share) / shares.length);
