// Programs whose heaps have a known shape: `node --expose-gc programs.js NAME SEED`. The seed picks
// the sizes and the paces. Each counts its work and not the time, so a busy machine only stretches it.
const http = require("node:http");
const { EventEmitter, once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { Worker, isMainThread } = require("node:worker_threads");
if (parseInt(process.versions.node) < 26) throw new Error("this needs Node.js 26");

const [name, seed] = process.argv.slice(2);
let state = [...`${name} ${seed}`].reduce((hash, letter) => (hash * 131 + letter.charCodeAt(0)) % 2147483647, 7);
const random = () => (state = (state * 48271) % 2147483647) / 2147483647;
const between = (low, high) => Math.round(low * (high / low) ** random());

/** About 250 bytes. */
const row = (id) => ({ id, sku: `item ${id}`, prices: [id, id / 3, id / 7], tags: { size: id % 5, note: [id] } });
const rows = (count) => Array.from({ length: count }, (_, id) => row(id));
// Or a collection after the script's last line would free it all.
const lost = (globalThis.lost = []);
const held = (globalThis.held = new Map());

/** Calls `work` with the number of the step and the share of the run that is done. */
async function steps(count, work) {
  for (let step = 0; step < count; step++) {
    await work(step, step / count);
    if (step % 8 === 0) await sleep(2);
  }
}

/** Holds `value` for the next `count` steps. */
function hold(step, value, count) {
  held.set(step, value);
  for (const key of held.keys()) {
    if (key > step - count) break;
    held.delete(key);
  }
}

/** An HTTP server, and a client that posts orders to it. `handle` gets each parsed order. */
async function serve(requests, handle) {
  let step = 0;
  const server = http.createServer(async (request, response) => {
    handle(JSON.parse(Buffer.concat(await Array.fromAsync(request))), step, step++ / requests);
    response.end("ok");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const [{ port }, body] = [server.address(), JSON.stringify(rows(400))];
  await steps(requests, async () => {
    const [response] = await once(http.request({ host: "127.0.0.1", port, method: "POST" }).end(body), "response");
    await once(response.resume(), "end");
  });
  server.close();
}

/** Replaces rows of a table at random, and calls `also` at each step. */
function churn(size, count, also = () => {}) {
  const table = (globalThis.table = rows(size));
  return steps(count, (step, done) => {
    for (let n = 0; n < 1000; n++) table[Math.floor(random() * size)] = row(n);
    also(step, done);
  });
}

/** Jobs that each build up their rows and drop them. The run ends anywhere in one. */
function jobs(also = () => {}) {
  const length = between(150, 350);
  return steps(Math.floor(length * (12 + 6 * random())), (step) => {
    if (step % length === 0) held.clear();
    held.set(step, rows(1000));
    also();
  });
}

const programs = {
  async serverLeak() {
    const [kept, window] = [between(60, 400), between(20, 150)];
    await serve(between(2000, 3500), (order, step) => (hold(step, order, window), lost.push(order.slice(0, kept))));
  },
  listenerLeak() {
    const [bus, size] = [(globalThis.bus = new EventEmitter().setMaxListeners(0)), between(30, 100)];
    return churn(20_000, between(4000, 6000), () => {
      const context = rows(size);
      bus.on("change", () => context.length);
    });
  },
  slowLeak() {
    const size = between(60_000, 150_000);
    const each = Math.ceil((size * between(30, 60)) / 100 / 6000);
    return churn(size, 6000, () => lost.push(rows(each)));
  },
  async leakThenIdle() {
    await serve(between(800, 1400), (order) => lost.push(order));
    for (let n = between(1, 3); n > 0; n--) await sleep(700).then(() => gc());
  },
  leakAfterPeak() {
    held.set(0, rows(between(250_000, 350_000)));
    const each = between(15, 40);
    return churn(20_000, 6000, (step) => (step === 200 && held.clear(), lost.push(rows(each))));
  },
  lateLeak() {
    const [from, each] = [0.4 + 0.3 * random(), between(50, 120)];
    return churn(40_000, 6000, (_, done) => done > from && lost.push(rows(each)));
  },
  leakUnderJobs: (each = between(50, 100)) => jobs(() => lost.push(rows(each))),
  leakDies: (each = between(200, 1000)) => churn(10_000, Infinity, () => lost.push(rows(each))),
  workerDies() {
    if (!isMainThread) return programs.leakDies();
    const resourceLimits = { maxOldGenerationSizeMb: between(48, 80) };
    return once(new Worker(__filename, { argv: [name, seed], resourceLimits }), "error");
  },

  server: (window = between(60, 250)) => serve(between(2500, 3500), (order, step) => hold(step, order, window)),
  cacheStillFills: () => serve(between(1000, 1500), (order, step) => hold(step, order, 5000)),
  cacheFills: (size = between(250, 500)) => serve(3500, (order, step) => hold(step, order, size)),
  bursts() {
    const period = between(300, 500);
    return serve(between(2500, 3500), (order, step) => hold(step, order, step % period < period * 0.7 ? 400 : 5));
  },
  waves() {
    const period = between(300, 500);
    return steps(between(3000, 4000), (step) => hold(step, rows(1000), 90 - 60 * Math.cos((2 * Math.PI * step) / period)));
  },
  table: () => churn(between(30_000, 200_000), between(3000, 5000)),
  jobs,
  startUpPeak() {
    held.set(0, rows(between(200_000, 350_000)));
    return churn(30_000, 4000, (step) => step === 200 && held.clear());
  },
  loadsThenServes: (at = between(100, 500)) => churn(30_000, 4000, (step) => step === at && lost.push(rows(120_000))),
  callsGc: () => churn(between(60_000, 150_000), 150, (step) => step % 3 === 0 && gc()),
  bufferChurn() {
    lost.push(rows(between(30_000, 100_000)));
    return steps(600, (step) => hold(step, Buffer.alloc(4 << 20), 8));
  },
  bufferLeak: () => serve(1200, () => lost.push(Buffer.alloc(512 << 10))),
};
programs[name]();
