// shop EXPRESS SECONDS: a server on loopback, and a child that sends it requests until it has used so much CPU time.
const http = require('http');

function serve(express, seconds) {
  const items = Array.from({ length: 200 }, (_, id) => ({ id, name: `item ${id * 7919 % 1000}`, price: id % 17 }));
  const app = express().use(express.json());
  app.get('/search', function search(request, response) {
    response.json(items.filter(item => item.name.includes(request.query.text)));
  });
  app.post('/cart/:user', function cart(request, response) {
    response.json({ total: request.body.ids.reduce((sum, id) => sum + items[id].price, 0) });
  });
  const server = app.listen(0, '127.0.0.1', () => {
    const client = require('child_process').fork(__filename, ['client', server.address().port], { execArgv: [] });
    client.on('exit', () => process.exit());
    setInterval(() => process.cpuUsage().user > seconds * 1e6 && client.kill(), 50);
  });
}

function ask(port, agent, turn) {
  const isSearch = turn % 2;
  const options = { host: '127.0.0.1', port, agent, headers: { 'content-type': 'application/json' },
    method: isSearch ? 'GET' : 'POST', path: isSearch ? `/search?text=${turn % 10}` : `/cart/${turn}` };
  http.request(options, response => response.resume().on('end', () => ask(port, agent, turn + 1)))
    .end(isSearch ? undefined : JSON.stringify({ ids: [1, 2, turn % 200] }));
}

if (process.argv[2] === 'client') {
  const agent = new http.Agent({ keepAlive: true });
  for (let turn = 0; turn < 16; turn++) ask(process.argv[3], agent, turn);
} else {
  serve(require(process.argv[2]), process.argv[3]);
}
