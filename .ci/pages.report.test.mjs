// The page of `gc-tracer report`.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { command, open, openOnPhone } from "./pages.browser.mjs";

const times = (count, line) => Array.from({ length: count }, (_, place) => line(place)).join("\n") + "\n";

/** A process whose full collections leave `mebibytes(n)`, one each second. */
const nodeLog = (pid, mebibytes, pause = () => 5) =>
  times(60, (n) => `[${pid}:0xab0] ${1000 * (n + 1)} ms: Mark-Compact ${mebibytes(n) + 60}.0 (900.0) -> ${mebibytes(n)}.0 (900.0) MB, ${pause(n)}.00 / 0.00 ms  (average mu = 0.9, current mu = 0.9) allocation failure; `);

/** A heap of ours with dates, in which one thread makes the 21st collection's phase slow. */
const slowPhaseLog = times(30, (n) => {
  const [pause, end] = [n === 20 ? 500 : 2, 1000 * (n + 1)];
  return `[9:1] ${end} ms: pause=${pause}.000 gc.format=1 mutator=${1000 - pause}.000 gc=s total_size_before=9000000 total_size_after=4000000 \
holes_size_before=0 holes_size_after=0 allocated=5000000 promoted=0 steps_count=0 steps_took=0.000 scavenge_throughput=1.000 \
new_space_allocation_throughput=1.000 external=0.000 mark=0.000 sweep=${pause - 1}.000 sweep.steps=1 gc.sequence=${n + 1} gc.reason=full \
gc.start=${end - pause}.000 gc.last_pause_end=${end}.000 gc.unix_time=${1.8e12 + end}.000 gc.pauses=1 gc.longest_pause=${pause}.000 \
gc.last_pause=${pause}.000 gc.paused=${pause}.000 gc.thread.1=-3Cb-3Esweeper gc.threads.sweep=1 gc.busiest.sweep=1 \
gc.busiest_took.sweep=${pause - 1}.000 \
gc.mutator_steps_took=0.000 gc.allocated_young=5000000 gc.allocated_old=0 gc.allocated_external=0 gc.marked=0 \
gc.longest_step=0.000 gc.end=${end}.000`;
});

/** Writes a log and its page, and returns the report's JSON. */
function report(name, log) {
  writeFileSync(`${name}.log`, log);
  return JSON.parse(command("report", `${name}.log`, "--json", "--html", `${name}.html`));
}

const isInSight = (locator) =>
  locator.evaluate((one) => one.getBoundingClientRect().bottom > 0 && one.getBoundingClientRect().top < innerHeight);

test("a real log's page has its file, its shape, four plots and its figures", async (context) => {
  const program = "const ring = []; for (let n = 0; n < 2e6; n++) ring[n % 2e5] = { n };";
  const [heap] = report("real", spawnSync("node", ["--trace-gc", "--max-semi-space-size=1", "-e", program]).stdout).heaps;
  const page = await open(context, "real.html");
  const text = await page.locator("body").innerText();
  assert.ok(text.includes("From real.log") && text.includes(heap.shape.text));
  assert.equal(await page.locator("svg").count(), 4);
  assert.match(text, new RegExp(`^all\\s+${heap.pauses.count}\\s`, "m"));
});

test("a healthy log has no rings, though one of its pauses was slower than the others", async (context) => {
  const [heap] = report("healthy", nodeLog(7, () => 50, (n) => (n === 40 ? 60 : 5))).heaps;
  assert.deepEqual([heap.findings.length, heap.slow_pauses.length], [0, 1]);
  const page = await open(context, "healthy.html");
  assert.deepEqual([await page.locator(".healthy").count(), await page.locator(".slow").count()], [1, 0]);
});

test("among many heaps, a finding leads to its own, and to the place in its plot", async (context) => {
  const logs = Array.from({ length: 20 }, (_, place) => nodeLog(100 + place, (n) => (place === 18 ? 50 + 8 * n : 50)));
  const [finding] = report("many", logs.join("")).heaps.flatMap((heap) => heap.findings);
  const page = await open(context, "many.html");
  assert.ok((await page.locator(".findings").innerText()).includes(finding.text));
  await page.getByRole("link", { name: /^See the heap's size from/ }).click();
  const span = page.locator(".span:target");
  assert.ok(await isInSight(span));
  assert.notEqual(await span.evaluate((one) => getComputedStyle(one).fill), "none");
  const place = await span.evaluate((one) => one.closest("section").firstChild.textContent + one.closest("figure").textContent);
  assert.match(place, /^Heap 118:.*Heap size/);
  await page.goBack();
  await page.getByRole("link", { name: "Go to this heap" }).click();
  assert.match(await page.locator(":target > h2").innerText(), /^Heap 118:/);
  assert.equal(await page.locator(".heaps li").count(), 20);
  await page.locator(".heaps a").nth(9).click();
  assert.ok(await isInSight(page.locator(":target > h2")));
});

test("a ring gives the whole explanation by keyboard and by touch, with the time as the table has it", async (context) => {
  report("slow", slowPhaseLog);
  const when = "21.000 s (2027-01-15 08:00:21.000 UTC)";
  const page = await open(context, "slow.html");
  assert.ok(await page.locator(".explanation").isHidden());
  for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  const text = await page.locator(".explanation:visible").innerText();
  assert.ok(text.startsWith(`slow_phase at ${when}.`) && text.includes('thread "<b>sweeper"'), text);
  assert.equal(await page.getByRole("cell", { name: when }).count(), 1);
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  assert.ok(await page.locator(".explanation").isHidden());

  const phone = await openOnPhone(context, "slow.html");
  await phone.locator(".slow").tap();
  assert.equal(await phone.locator(".explanation:visible").innerText(), text);
  const fill = (selector) => phone.locator(selector).first().evaluate((one) => getComputedStyle(one).fill);
  assert.equal(await fill("svg text"), await phone.evaluate(() => getComputedStyle(document.body).color));
});
