// typed SECONDS: types and blank lines give each line another number once it is compiled.
declare const process: { argv: string[]; cpuUsage(): { user: number } };

interface Item {
  price: number;
  name: string;
}

const items: Item[] = Array.from({ length: 1000 }, (_, price) => ({ price, name: `€ ${price}` }));

function countPairs(list: Item[]): number {
  let pairs = 0;

  for (let i = 0; i < list.length; i++) for (let k = 0; k < i; k++) pairs += (i ^ list[k].price) % 7; // hot
  return pairs;
}

const handlers: (() => number)[] = [];
handlers.push(() => countPairs(items)); // first
handlers.push(() => countPairs(items) + 1); // second

console.log('ready');
for (const end = process.cpuUsage().user + 1e6 * +process.argv[2]; process.cpuUsage().user < end;)
  for (const handler of handlers) handler();
