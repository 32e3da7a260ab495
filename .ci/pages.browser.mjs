// What the tests of both pages share: the command, and a browser in which any error fails the test.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

assert.ok(process.env.BUILT, "BUILT must name the folder of the built programs");
const executablePath = execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath });
after(() => browser.close());

/** Runs the command, and returns what it printed. */
export function command(...args) {
  return execFileSync(`${process.env.BUILT}/gc-tracer`, args, { maxBuffer: 2 ** 28 }).toString();
}

/** Opens a file. The test fails if the page has an error, opens a dialog, or fetches anything. */
export async function open(context, file, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, offline: true, ...options });
  page.setDefaultTimeout(120e3);
  const [address, faults] = [pathToFileURL(file).href, []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url().startsWith(address) || faults.push(request.url()));
  context.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(address);
  return page;
}

/** Opens a file as a phone with a dark theme would, and checks that it is dark and not cut off. */
export async function openOnPhone(context, file) {
  const page = await open(context, file, { viewport: { width: 400, height: 800 }, colorScheme: "dark", hasTouch: true });
  const { background, ink, width } = await page.evaluate(() => {
    const style = getComputedStyle(document.body);
    return { background: style.backgroundColor, ink: style.color, width: document.documentElement.scrollWidth };
  });
  const brightest = (colour) => Math.max(...colour.match(/\d+/g));
  assert.ok(brightest(background) < 60 && brightest(ink) > 200, `${ink} on ${background}`);
  assert.equal(width, 400);
  return page;
}
