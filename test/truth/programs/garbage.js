// garbage SECONDS: keeps replacing the oldest of many small objects.
const live = Array.from({ length: 30000 });
while (process.cpuUsage().user < process.argv[2] * 1e6)
  for (let i = 0; i < live.length; i++) live[i] = { left: [i], right: [i] };
