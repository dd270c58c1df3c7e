// timed.js SECONDS: phases of work that time themselves. It prints what test/truth/judge.py reads.
const records = Array.from({ length: 3000 }, (_, id) => ({ id, name: `item ${(id * 7919) % 10007}` }));

function convert() {
  return JSON.parse(JSON.stringify(records)).length;
}

function sortNames() {
  return records.map((record) => record.name).sort((a, b) => (a < b ? -1 : 1)).length;
}

function checksum() {
  let seed = 1;
  for (let i = 0; i < 1e6; i++) seed = (seed * 31 + i) % 1000003;
  return seed;
}

function usedNs() {
  const { user, system } = process.cpuUsage();
  return (user + system) * 1000;
}

// Node has no clock for one thread, so it must be started with --single-threaded.
for (const [work, share] of [[convert, 0.2], [sortNames, 0.3], [checksum, 0.5]]) {
  const start = usedNs();
  while (usedNs() - start < share * Number(process.argv[2]) * 1e9) work();
  console.log(JSON.stringify({ part: work.name, cpu: usedNs() - start }));
}
