// The page of `gc-tracer profile`.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { statSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { Profile, StringTable } from "pprof-format";
import { command, open, openOnPhone } from "./pages.browser.mjs";

const MIB = 2 ** 20;

/** Writes a profile of [names from the outermost in, bytes], by a library that is not ours. */
function writeProfile(file, stacks) {
  const [stringTable, ids] = [new StringTable(), new Map()];
  const id = (name) => ids.getOrInsert(name, ids.size + 1);
  const sample = stacks.map(([names, bytes]) => ({ locationId: names.map(id).reverse(), value: [bytes] }));
  const profile = new Profile({
    sampleType: [{ type: stringTable.dedup("inuse_space"), unit: stringTable.dedup("bytes") }],
    sample,
    location: [...ids.values()].map((id) => ({ id, line: [{ functionId: id }] })),
    function: [...ids].map(([name, id]) => ({ id, name: stringTable.dedup(name) })),
    stringTable,
  });
  writeFileSync(file, profile.encode());
}

const runtime = ["std::rt::start", "tokio::run", "tokio::poll", "app::serve"];
const markup = '</script><img src=x onerror="alert(1)">(';
const shop = [
  [[...runtime, "app::walk", "app::walk", "hyper::read"], 6 * MIB],
  [[...runtime, "app::cache"], 3 * MIB],
  [[...runtime, markup], MIB - 10],
  [[...runtime, "app::tiny"], 10],
];
writeProfile("shop.pb", shop);
command("profile", "shop.pb", "--html", "shop.html");

const frame = (page, name) => page.locator("#flames").getByRole("button", { name }).first();
const shown = (page) => page.locator("#flames button").allTextContents();
const focused = (page) => page.locator(":focus").textContent();
async function find(page, text) {
  await page.getByRole("searchbox").clear();
  await page.getByRole("searchbox").pressSequentially(text);
  return page.locator("#found").textContent();
}

test("the holders stand above a graph that has units, and tells the program from its libraries", async (context) => {
  const page = await open(context, "shop.html");
  await frame(page, "hyper::read").hover();
  assert.equal(await page.locator("#details").textContent(), "hyper::read: 6.0 MiB, 60.0% of all");
  assert.match(await page.locator(".holders").innerText(), /6\.0 MiB\s+60\.0%\s+hyper::read\s+6\.0 MiB from app::walk/);
  const top = async (selector) => (await page.locator(selector).boundingBox()).y;
  assert.ok((await top(".holders")) < (await top("#flames")));
  const colour = (name) => frame(page, name).evaluate((one) => getComputedStyle(one).backgroundColor);
  assert.equal(await colour("app::walk"), await colour("app::cache"));
  assert.notEqual(await colour("app::walk"), await colour("hyper::read"));
  assert.deepEqual(await shown(page), ["all", "tokio::poll (+2)", "app::serve", "app::walk", "app::cache", markup, "app::walk", "hyper::read"]);
  assert.match(await page.locator("body").innerText(), /From shop\.pb/);
});

test("a search takes plain text, and counts each stack once, drawn or not", async (context) => {
  const page = await open(context, "shop.html");
  await frame(page, "all").waitFor();
  assert.equal(await find(page, "WALK"), "1 function matches: 6.0 MiB, 60.0% of all");
  assert.equal(await page.locator("#flames .match").count(), 2);
  assert.equal(await find(page, "tokio"), "2 functions match: 10.0 MiB, 100.0% of all");
  assert.equal(await find(page, "tiny"), "1 function matches: 10 B, 0.0% of all");
  assert.equal(await find(page, "("), "1 function matches: 1024.0 KiB, 10.0% of all");
  assert.equal(await find(page, ".*"), "No function matches.");
  await page.locator(".holders").getByRole("button", { name: "app::cache" }).click();
  assert.deepEqual(await page.locator("#flames .match").allTextContents(), ["app::cache"]);
});

test("a zoom survives a reload, and the back button undoes it", async (context) => {
  const page = await open(context, "shop.html");
  await frame(page, "app::cache").click();
  await find(page, "cache");
  await page.reload();
  const width = async (name) => (await frame(page, name).boundingBox()).width;
  assert.equal(await width("app::cache"), await width("all"));
  assert.deepEqual(await shown(page), ["all", "tokio::poll (+2)", "app::serve", "app::cache"]);
  assert.equal(await page.getByRole("searchbox").inputValue(), "cache");
  await page.goBack();
  await frame(page, "hyper::read").waitFor();
  await page.goForward();
  await frame(page, "hyper::read").waitFor({ state: "detached" });
  await page.getByRole("button", { name: "Reset zoom" }).click();
  assert.equal((await shown(page)).length, 8);
  await page.goto(`${page.url()}&zoom=999&view=-1`);
  assert.equal((await shown(page)).length, 8);
});

test("the graph works by keyboard", async (context) => {
  const page = await open(context, "shop.html");
  await frame(page, "all").waitFor();
  await page.getByRole("searchbox").press("Tab");
  for (const key of ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"]) await page.keyboard.press(key);
  assert.equal(await page.locator("#details").textContent(), "app::cache: 3.0 MiB, 30.0% of all");
  await page.keyboard.press("Enter");
  assert.deepEqual([await focused(page), (await shown(page)).length], ["app::cache", 4]);
  await page.keyboard.press("ArrowUp");
  assert.equal(await focused(page), "app::serve");
  await page.keyboard.press("Escape");
  assert.deepEqual([await focused(page), (await shown(page)).length], ["all", 8]);
});

test("against a base, the titles say that it shows growth", async (context) => {
  writeProfile("old.pb", [shop[0], [shop[1][0], MIB], shop[2], shop[3], [["app::gone"], MIB / 2]]);
  command("profile", "shop.pb", "--base", "old.pb", "--html", "growth.html");
  const page = await open(context, "growth.html");
  await frame(page, "all").waitFor();
  assert.equal(await page.title(), "Heap growth: +1.5 MiB");
  assert.equal(await page.locator("#graph-title").textContent(), "Flame graph of the stacks that grew: +2.0 MiB");
  assert.deepEqual(await shown(page), ["all", "tokio::poll (+2)", "app::serve", "app::cache"]);
  command("profile", "shop.pb", "--base", "shop.pb", "--html", "same.html");
  await (await open(context, "same.html")).getByText("There is nothing to draw.").waitFor();
});

test("a real program's page works on a phone", async (context) => {
  execFileSync(`${process.env.BUILT}/examples/leak`, ["leak.pb.gz"]);
  command("profile", "leak.pb.gz", "--html", "leak.html");
  const page = await openOnPhone(context, "leak.html");
  assert.match(await page.locator(".headline").textContent(), /MiB in use, which .* of resident memory/);
  await frame(page, "leak::remember_session").tap();
  assert.match(await page.locator("#details").textContent(), /^leak::remember_session.* MiB/);
});

test("a killed program's live file shows its end, its peak, and when the rest was allocated", async (context) => {
  writeFileSync("killed.c", `#include <signal.h>
    #include <stdlib.h>
    #include <unistd.h>
    void spike(void) { free(malloc(300 << 20)); }
    void cache(void) { malloc(40 << 20); }
    void leak(void) { malloc(20 << 20); }
    int main(void) { spike(); cache(); usleep(200000); leak(); raise(SIGKILL); }`);
  execFileSync("cc", ["-g", "-w", "-fno-builtin", "killed.c", "-o", "killed"]);
  const env = { LD_PRELOAD: `${process.env.BUILT}/libgc_tracer_malloc.so`, GC_TRACER_LIVE: "heaps" };
  assert.equal(spawnSync("./killed", { env }).signal, "SIGKILL");
  command("profile", "heaps", "--html", "killed.html");
  const page = await openOnPhone(context, "killed.html");
  await frame(page, "leak").waitFor();
  assert.match(await page.locator("body").innerText(), /killed \(pid \d+\) was killed[^]*60\.\d MiB in use at the end/);
  assert.equal(await page.locator('.bars div:last-child [title^="leak: 20.0 MiB from "]').count(), 1);
  assert.equal(await page.locator('.bars div:not(:last-child) [title^="cache: 40.0 MiB from "]').count(), 1);
  await page.getByRole("link", { name: "at the peak" }).tap();
  await frame(page, "spike").waitFor();
  assert.match(await page.locator(".headline:visible").innerText(), /^300\.\d MiB in use at the peak/);
  assert.ok(await page.locator(".bars").isHidden());
  await page.goBack();
  await frame(page, "leak").waitFor();
});

test("a tree that is too large for the page keeps its total, and says what it lacks", async (context) => {
  const noise = () => randomBytes(700).toString("base64");
  const stacks = Array.from({ length: 2000 }, (_, place) => [["app::main", ...Array.from({ length: 4 }, noise)], 1024 + place]);
  writeProfile("noise.pb", stacks);
  command("profile", "noise.pb", "--html", "noise.html");
  assert.ok(statSync("noise.html").size < 5e6);
  const page = await open(context, "noise.html");
  await page.getByText(/^Frames of up to .* count towards their callers/).waitFor();
  assert.equal(await find(page, "app::main"), "1 function matches: 3.9 MiB, 100.0% of all");
});

test("100,000 stacks take under 5 MB, and can all be found", async (context) => {
  // Each of 20,000 functions calls one of four others, and a stack has 20 to 59 frames.
  let seed = 1;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const names = Array.from({ length: 20_000 }, (_, id) => `service::module_${id % 97}::Type${id % 1013}::method_${id}_`);
  const callees = names.map(() => Array.from({ length: 4 }, () => random(names.length)));
  const stacks = Array.from({ length: 100_000 }, () => {
    let id = 0;
    const stack = Array.from({ length: 20 + random(40) }, () => names[(id = callees[id][Math.max(random(16) - 12, 0)])]);
    return [stack, MIB / 2 + random(4096)];
  });
  writeProfile("large.pb", stacks);
  command("profile", "large.pb", "--html", "large.html");
  const [bytes, start] = [statSync("large.html").size, performance.now()];
  assert.ok(bytes < 5e6, `${bytes} bytes`);
  const page = await open(context, "large.html");
  await page.waitForFunction(() => document.querySelector("#flames button"));
  context.diagnostic(`${bytes} bytes, opened in ${Math.round(performance.now() - start)} ms`);
  assert.ok(await page.locator("#folded").isHidden());
  const name = stacks[0][0].at(-1);
  const total = stacks.reduce((sum, [stack, value]) => sum + (stack.includes(name) ? value : 0), 0);
  await page.getByRole("searchbox").fill(name);
  assert.match(await page.locator("#found").textContent(), new RegExp(`^1 function matches: ${(total / MIB).toFixed(1)} MiB`));
});
