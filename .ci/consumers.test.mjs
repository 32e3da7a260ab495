// What each consumer makes of the files that `consumers` leaves beside a copy of this one.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { analyzeTrace } from "@paulirish/trace_engine/analyze-trace.mjs";

process.chdir(import.meta.dirname);
const log = readFileSync("run.log", "utf8");
const allocated = Number(log.match(/allocated +(\d+) bytes/)[1]);
const pauses = Number(log.match(/in (\d+) pauses/)[1]);

function near(actual, expected, error) {
  assert.ok(Math.abs(actual - expected) <= error * expected, `${actual} is not near ${expected}`);
}

/** pprof's flat view, as [function, value] from the largest down. */
function top(file, type) {
  const unit = type.endsWith("space") ? ["-unit=B"] : [];
  // By default pprof leaves out what is under 0.5%, which a small site's few samples can come to.
  const text = execFileSync("go", ["tool", "pprof", "-top", "-nodefraction=0", `-sample_index=${type}`, ...unit, file]);
  const rows = text.toString().matchAll(/^ *(\d+)B? +\S+% +\S+% +\S+ +\S+% +(\S+)/gm);
  return [...rows].map(([, value, name]) => [name, Number(value)]);
}

/** Starts a program that is ended with the test. */
function start(context, command, ...rest) {
  const child = spawn(command, rest, { stdio: ["ignore", "pipe", "ignore"] });
  context.after(() => child.kill("SIGKILL"));
  return child;
}

async function freeLoopbackAddress() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const address = `127.0.0.1:${probe.address().port}`;
  await once(probe.close(), "close");
  return address;
}

/** The slices in the tree that DevTools builds, by track. It fails if the tree lacks any. */
async function shownSlices(file) {
  const { data } = (await analyzeTrace(file)).parsedTrace;
  const threads = [...data.Renderer.processes.values()].flatMap((one) => [...one.threads.values()]);
  const flatten = ({ entry, depth, children }) => [{ name: entry.name, depth }, ...children.flatMap(flatten)];
  const tracks = threads.map(({ name, tree }) => [name, [...(tree?.roots ?? [])].flatMap(flatten)]);
  const written = JSON.parse(readFileSync(file)).traceEvents.filter(({ ph }) => ph === "X");
  assert.ok(written.length > 0);
  assert.equal(tracks.flatMap(([, slices]) => slices).length, written.length);
  return new Map(tracks);
}

test("promtool accepts the metrics, which are the run's", () => {
  const input = readFileSync("run.prom", "utf8");
  execFileSync("promtool", ["check", "metrics"], { input });
  assert.ok(input.includes(`gc_allocated_bytes_total{program="run",space="young"} ${allocated}\n`));
  assert.ok(input.includes(`gc_pause_seconds_count{program="run"} ${pauses}\n`));
});

test("a node exporter serves the files of two programs", async (context) => {
  const address = await freeLoopbackAddress();
  const flags = ["--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory=."];
  start(context, "prometheus-node-exporter", ...flags, `--web.listen-address=${address}`);
  let text;
  for (let tries = 0; !text; tries++) {
    assert.ok(tries < 300, "the node exporter did not answer");
    text = await fetch(`http://${address}/metrics`).then((response) => response.text(), () => sleep(100));
  }
  assert.match(text, /^node_textfile_scrape_error 0$/m);
  const samples = (all) => all.split("\n").filter((line) => line.startsWith("gc_"));
  for (const [program, count] of [["run", pauses], ["steps", 1]]) {
    const served = samples(text).filter((line) => line.includes(`program="${program}"`));
    assert.equal(served.length, samples(readFileSync(`${program}.prom`, "utf8")).length);
    assert.ok(served.some((line) => line.startsWith("gc_pause_seconds_count{") && line.endsWith(` ${count}`)));
  }
  assert.match(text, /^gc_heap_in_pause\{heap="main",program="steps",tracer="1",zone="test"\} 0$/m);
});

test("pprof ranks native call sites, and finds the leak", () => {
  const sites = top("leak.pb.gz", "alloc_space").slice(0, 3);
  const names = ["render_page", "parse_request", "remember_session"].map((name) => `leak::${name}`);
  assert.deepEqual(sites.map(([name]) => name), names);
  // Five standard errors each.
  [4e9, 1.6e9, 2e8].forEach((bytes, rank) => near(sites[rank][1], bytes, 5 / Math.sqrt(bytes / 2 ** 19)));
  assert.equal(top("leak.pb.gz", "alloc_objects")[0][0], "leak::parse_request");
  const [leak, bytes] = top("leak.pb.gz", "inuse_space")[0];
  assert.equal(leak, "leak::remember_session");
  near(bytes, 2e8, 0.26);
  assert.match(top("lines.pb.gz", "inuse_space")[0][0], /remember_session$/);
  const raw = execFileSync("go", ["tool", "pprof", "-raw", "leak.pb.gz"]).toString();
  assert.match(raw, /\/leak [0-9a-f]{16,}/, "the program's build id");
});

test("pprof reads a runtime's own stacks", () => {
  const [site, bytes] = top("run.pb.gz", "alloc_space")[0];
  assert.equal(site, "churn_trees");
  near(bytes, allocated, 0.12);
  const [made, inUse] = ["alloc_space", "inuse_space"].map((type) => new Map(top("alone.pb.gz", type)));
  assert.ok(made.get("plant_forest") > 4e6 && made.get("churn_trees") > 1e9);
  assert.equal(inUse.get("plant_forest"), made.get("plant_forest"));
  assert.ok(!(inUse.get("churn_trees") > 1e8));
});

test("DevTools shows a track for the pauses and for each worker", async () => {
  const tracks = await shownSlices("run.json");
  const spans = (track) => tracks.get(track).map(({ name }) => name);
  assert.equal(spans("pauses").filter((name) => name.endsWith(" collection")).length, pauses);
  assert.ok(["worker 0", "worker 1"].every((track) => spans(track).includes("scavenge")));
});

test("DevTools shows laps and a batch of steps side by side", async () => {
  const tracks = await shownSlices("steps.json");
  const atTop = (track) => tracks.get(track).filter(({ depth }) => depth === 0).length;
  assert.deepEqual(["sweeper", "marker"].map(atTop), [1000, 100]);
});

test("the report agrees with the run", () => {
  assert.equal(JSON.parse(readFileSync("report.json")).heaps[0].pauses.count, pauses);
});

test("the manual's queries give what the scraped program knows", async (context) => {
  const [line] = await once(start(context, process.env.SERVER, "0", "600").stdout, "data");
  const target = line.toString().match(/127\.0\.0\.1:\d+/)[0];
  const job = { job_name: "example", scrape_interval: "250ms", static_configs: [{ targets: [target] }] };
  writeFileSync("prometheus.yml", JSON.stringify({ scrape_configs: [job] }));
  const address = await freeLoopbackAddress();
  start(context, "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", `--web.listen-address=${address}`);

  const query = async (text) => {
    const response = await fetch(`http://${address}/api/v1/query?query=${encodeURIComponent(text)}`);
    return Number((await response.json()).data.result[0].value[1]);
  };
  for (let tries = 0; (await query("count_over_time(gc_heaps[10m])").catch(() => 0)) < 56; tries++) {
    assert.ok(tries < 600, "Prometheus did not scrape the example");
    await sleep(500);
  }
  const queries = [...readFileSync(process.env.MANUAL, "utf8").matchAll(/```promql\n(.*?)```/gs)];
  // A scrape that is late or times out spoils the windows that begin or end at it, so this takes the median of 20.
  const median = (text) => query(`quantile_over_time(0.5, (${text.replaceAll("[5m]", "[8s]")})[5s:250ms])`);
  const [rate, p99, share] = await Promise.all(queries.map(([, text]) => median(text)));
  near(rate, 20e6, 0.05);
  // Every pause is 4 ms, in the bucket from 2.5 to 5 ms, in which Prometheus interpolates.
  near(p99, 0.0025 + 0.99 * 0.0025, 0.001);
  near(share, 0.08, 0.05);
});
