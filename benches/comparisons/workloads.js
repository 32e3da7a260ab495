// Programs whose GC logs the report and the forecasts are judged on: `node workloads.js NAME SECONDS`.
if (parseInt(process.versions.node) < 26) throw new Error("this needs Node.js 26");
const [name, seconds] = process.argv.slice(2);
const start = performance.now();
const now = () => (performance.now() - start) / 1000;

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;

// Some of everything survives a while, so that pauses and survival are large enough to print.
const kept = new Array(20000);
let next = 0;
const keep = (value) => (kept[next++ % kept.length] = value);

const scratch = new Int32Array(1);
function think(rounds) {
  for (let i = 0; i < rounds; i++) scratch[0] = (scratch[0] * 31 + i) | 0;
}

/** About 100 KB of objects, with `rounds` of other work after each. */
function objects(rounds) {
  for (let i = 0; i < 1000; i++) {
    keep({ id: i, pair: [i, next] });
    think(rounds | 0);
  }
}

const order = JSON.stringify({ lines: Array.from({ length: 20 }, (_, id) => ({ id, sku: `item ${id}` })) });
const numbers = Int32Array.from({ length: 300 }, () => random() * 1e6);
const tasks = [
  () => keep(JSON.parse(order).lines[0]),
  () => keep(order.split(",").map((part) => part.toUpperCase())[next % 20]),
  () => keep(Array.from(numbers).sort((a, b) => a - b).slice(0, 8)),
  () => keep(new Array(200).fill(next).slice(190)),
  () => keep((BigInt(next + 3) ** 900n).toString().slice(0, 12)),
];
const run = (task) => {
  for (let i = 0; i < 20; i++) tasks[task]();
};

let batches = 0;
let held = 0;
/** A new draw every so many batches. */
const every = (count, draw) => (batches++ % count ? held : (held = draw()));

const workloads = {
  // The forecaster's constants or its guessers were chosen on these.
  steps: () => objects(every(800, () => 8 * 40 ** random())),
  waves: () => objects(60 * 8 ** Math.sin(batches++ / 250)),
  even: () => objects(40),
  scattered: () => objects(every(15, () => 4 * 100 ** random())),
  tasks: () => run(Math.floor(now() * 2.5) % tasks.length),
  bursts: () => objects(batches++ % 1500 < 1000 ? 5 : 200),
  sawtooth: () => objects(5 * 60 ** ((batches++ % 1600) / 1600)),
  json: () => run(0),
  spiky: () => objects(every(10, () => Math.min(3000, 10 / random()))),
  drift: () => objects(every(20, () => Math.min(400, Math.max(5, (held || 40) * 1.5 ** (random() - 0.5))))),
  tenants: () => run(random() < Math.abs((now() % 1) * 2 - 1) ? 3 : 1),
  outages: () => objects(now() % 0.7 < 0.25 ? 150 : 10 + 30 * (now() % 0.7)),
  strings: () => run(1),
  mixed: () => run(Math.floor(random() * 4)),
  // No choice was made on these. One that informs a choice moves up, here and in forecasts.rs.
  swell: () => objects(40 * 3 ** (Math.sin(now() * 9) + Math.sin(now() * 4))),
  shifts: () => run(every(700, () => Math.floor(random() * 4))),
  spikes: () => objects(10 + 150 * (1 - Math.exp(-4 * (now() % 0.6)))),
  arrays: () => run(3),
  pairs: () => run(batches++ % 2),
};
while (now() < seconds) workloads[name]();
