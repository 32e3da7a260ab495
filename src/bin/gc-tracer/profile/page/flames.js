// Draws the flame graph that `tree.rs` packed. The view, the zoom and the search are kept in the
// address's fragment, so reloading, links and the back button need no code of their own.

const NARROWEST_PIXELS = 3;
const LETTER_PIXELS = 7;
const ROOT = 0;

const [flames, search, reset, found, folded, details, title] = [
  "flames", "search", "reset", "found", "folded", "details", "graph-title",
].map((id) => document.getElementById(id));

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const graph = await unpack(flames.dataset.packed);
// The last one is the root's.
const functions = [...graph.functions, ["all", "", false]].map(([name, file, isOwn]) => ({ name, file, isOwn }));

/** A call tree. A node is its place in preorder, so its descendants come right after it. */
class Tree {
  constructor({ title, folded, rises, lengths, values, choices, new_callees }) {
    Object.assign(this, { title, folded, size: choices.length + 1 });
    this.totals = new Float64Array(this.size);
    [this.parents, this.functions, this.descendants] = [0, 0, 0].map(() => new Int32Array(this.size));
    let next = ROOT;
    lengths.forEach((length, run) => {
      let parent = next - 1;
      for (let rise = rises[run]; rise > 0; rise--) parent = this.parents[parent];
      for (const end = next + length; next < end; parent = next++) this.parents[next] = parent;
      this.totals[parent] = values[run];
    });
    this.functions[ROOT] = functions.length - 1;
    const [callees, newCallees] = [functions.map(() => []), new_callees.values()];
    for (let node = 1; node < this.size; node++) {
      this.functions[node] = callees[this.functions[this.parents[node]]][choices[node - 1]] ??= newCallees.next().value;
    }
    for (let node = this.size - 1; node > ROOT; node--) {
      this.totals[this.parents[node]] += this.totals[node];
      this.descendants[this.parents[node]] += this.descendants[node] + 1;
    }
  }

  functionOf(node) {
    return functions[this.functions[node]];
  }

  /** The first node that is not under this one. */
  after(node) {
    return node + 1 + this.descendants[node];
  }

  *children(node) {
    for (let child = node + 1; child < this.after(node); child = this.after(child)) yield child;
  }

  /** Whether a library's frame only leads to one more. A run of those is drawn as its last frame. */
  passesOn(node) {
    const isLibrary = (one) => one !== ROOT && !this.functionOf(one).isOwn;
    const hasWholeChild = this.descendants[node] > 0 && this.totals[node + 1] === this.totals[node];
    return hasWholeChild && isLibrary(node) && isLibrary(node + 1);
  }

  /** The functions in the tree that `isMatch`, and their total, in which each stack counts once. */
  find(isMatch) {
    const matches = new Set();
    let [total, counted] = [0, 0];
    for (let node = 1; node < this.size; node++) {
      if (!isMatch[this.functions[node]]) continue;
      matches.add(this.functionOf(node));
      if (node >= counted) [total, counted] = [total + this.totals[node], this.after(node)];
    }
    return { matches, total };
  }
}

const trees = graph.trees.map((columns) => new Tree(columns));

/** As the command's `show::size`. */
function amount(value) {
  if (!graph.is_bytes) return `${value} ${value === 1 ? "object" : "objects"}`;
  if (value < 2 ** 10) return `${value} B`;
  return value < 2 ** 20 ? `${(value / 2 ** 10).toFixed(1)} KiB` : `${(value / 2 ** 20).toFixed(1)} MiB`;
}

function amountAndShare(tree, value) {
  return `${amount(value)}, ${((100 * value) / tree.totals[ROOT]).toFixed(1)}% of all`;
}

/** What the address asks for. Anything that this page does not have gives the default. */
function state() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const below = (name, limit) => (/^\d+$/.test(fields.get(name)) && fields.get(name) < limit ? Number(fields.get(name)) : 0);
  const view = below("view", trees.length);
  return { view, zoom: below("zoom", trees[view].size), find: fields.get("find") ?? "" };
}

/** Typing replaces the history's entry, so that the back button undoes a zoom and not a letter. */
function go(changes, { replace = false } = {}) {
  const fields = Object.entries({ ...state(), ...changes }).filter(([, value]) => value);
  const address = `#${new URLSearchParams(fields)}`;
  if (address === (location.hash || "#")) return;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  show();
}

/** The frames on the screen, row by row and from left to right. */
let rows = [];

function draw(tree, zoom, matches) {
  rows = [];
  const pixels = Math.max(flames.clientWidth, 1);
  const add = (run, depth, left, width) => {
    const node = run.at(-1);
    const { name, file, isOwn } = tree.functionOf(node);
    const frame = Object.assign(document.createElement("button"), { tabIndex: -1, className: isOwn ? "own" : "library" });
    const outer = run.slice(0, -1).map((one) => tree.functionOf(one).name);
    // A name that does not fit loses its modules first, since its neighbours have much the same.
    const label = name.length * LETTER_PIXELS < width * pixels ? name : name.replace(/\b[a-z_]\w*::(?=\w)/g, "");
    frame.textContent = outer.length ? `${label} (+${outer.length})` : label;
    frame.dataset.amount = amount(tree.totals[node]);
    frame.title = `${name}${file && ` (${file})`}: ${amountAndShare(tree, tree.totals[node])}`;
    if (outer.length) frame.title += `. Called through ${outer.join(" → ")}`;
    frame.classList.toggle("match", run.some((one) => matches.has(tree.functionOf(one))));
    frame.classList.toggle("outer", node < zoom);
    frame.style.cssText = `left: ${100 * left}%; width: ${100 * width}%; --depth: ${depth}`;
    frame.place = { node, depth, left, width };
    (rows[depth] ??= []).push(frame);
  };
  const narrowest = (tree.totals[zoom] * NARROWEST_PIXELS) / pixels;
  const waiting = tree.totals[ROOT] > 0 ? [{ node: ROOT, depth: 0, left: 0 }] : [];
  // The loop also meets what it appends, so it goes through the tree breadth first.
  for (let { node, depth, left } of waiting) {
    const run = [node];
    while (tree.passesOn(node)) run.push(++node);
    add(run, depth, left, Math.min(tree.totals[node] / tree.totals[zoom], 1));
    const isShown = (child) => (node < zoom ? child <= zoom && zoom < tree.after(child) : tree.totals[child] >= narrowest);
    for (const child of [...tree.children(node)].filter(isShown).sort((a, b) => tree.totals[b] - tree.totals[a])) {
      waiting.push({ node: child, depth: depth + 1, left });
      left += tree.totals[child] / tree.totals[zoom];
    }
  }
  const hadFocus = flames.contains(document.activeElement);
  const frames = document.createDocumentFragment();
  rows.flat().forEach((frame) => frames.append(frame));
  flames.replaceChildren(rows.length ? frames : "There is nothing to draw.");
  flames.style.setProperty("--rows", Math.max(rows.length, 1));
  const current = rows.flat().find((frame) => frame.place.node >= zoom);
  if (current) current.tabIndex = 0;
  if (hadFocus) current?.focus({ preventScroll: true });
}

function show() {
  const { view, zoom, find } = state();
  const tree = trees[view];
  document.querySelectorAll(".view").forEach((section, place) => (section.hidden = place !== view));
  document.querySelectorAll(".tabs a").forEach((tab, place) => (tab.ariaCurrent = place === view ? "page" : null));
  title.textContent = tree.title;
  Object.assign(folded, { textContent: tree.folded, hidden: !tree.folded });
  reset.disabled = zoom === ROOT;
  search.value = find;
  const text = find.toLowerCase();
  const { matches, total } = tree.find(functions.map(({ name }) => text && name.toLowerCase().includes(text)));
  const count = matches.size === 1 ? "1 function matches" : `${matches.size} functions match`;
  found.value = matches.size ? `${count}: ${amountAndShare(tree, total)}` : find && "No function matches.";
  draw(tree, zoom, matches);
}

/** The frame that an arrow key leads to. */
function neighbour(frame, key) {
  const { depth, left, width } = frame.place;
  const middle = ({ place }) => place.left + place.width / 2;
  const beside = (step) => rows[depth][rows[depth].indexOf(frame) + step];
  switch (key) {
    case "ArrowLeft": return beside(-1);
    case "ArrowRight": return beside(1);
    case "ArrowUp": return rows[depth - 1]?.findLast(({ place }) => place.left < middle(frame));
    case "ArrowDown": return rows[depth + 1]?.find((one) => left < middle(one) && middle(one) < left + width);
  }
}

flames.addEventListener("click", ({ target }) => target.place && go({ zoom: target.place.node }));
flames.addEventListener("keydown", (event) => {
  if (event.key === "Escape") go({ zoom: ROOT });
  // With Alt, an arrow key is the browser's back or forward.
  if (!event.key.startsWith("Arrow") || event.altKey || event.metaKey) return;
  event.preventDefault();
  const next = neighbour(event.target, event.key);
  if (!next) return;
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
});
for (const type of ["pointerover", "focusin"]) {
  flames.addEventListener(type, ({ target }) => target.place && (details.textContent = target.title));
}
for (const button of document.querySelectorAll("button.function")) {
  button.addEventListener("click", () => {
    go({ zoom: ROOT, find: button.textContent });
    title.scrollIntoView();
  });
}
search.addEventListener("input", () => go({ find: search.value }, { replace: true }));
reset.addEventListener("click", () => go({ zoom: ROOT }));
addEventListener("popstate", show);
addEventListener("resize", show);
show();
