// The forecast's rows: search, filter by type, sort, hide, open, and download what is left.
const listing = JSON.parse(document.getElementById("listing-data").textContent);
const rows = listing.rows.map((cells, place) => ({
  ...Object.fromEntries(listing.columns.map((name, column) => [name, cells[column]])),
  rank: place + 1,
}));
const byId = (id) => document.getElementById(id);
const hiddenRows = new Set();
const hiddenConcepts = new Set();
const openRows = new Set();
let order = { key: "rank", sign: 1 };

const isAboutOne = listing.hasFocus && rows.every((row) => row.source === rows[0].source);
const percent = (p) => (p === null ? "linked" : `${Number((100 * p).toPrecision(2))}%`);
const concept = (end) => ({
  key: `${end}_name`,
  title: "Concept",
  isText: true,
  cell: (row) => [row[`${end}_name`], " ", muted(row[`${end}_type`] ?? "")],
});
const numeric = (key, title, hint, format) => ({ key, title, hint, cell: (row) => [format(row[key])] });
const orDash = (format) => (value) => (value === null ? "–" : format(value));
const columns = [
  numeric("rank", "Rank", "The row's place in links.csv", counted),
  // The title already names a concept that is in every row.
  ...(isAboutOne ? [] : [concept("source")]),
  concept("target"),
  ...listing.horizons.map((horizon) =>
    numeric(`p_${horizon}`, horizon, `The probability of a link within ${horizon}`, percent)),
  numeric("lift", "Lift", "The probability, over what the two concepts' activity alone predicts",
    orDash((lift) => `${Number(lift.toPrecision(2))}×`)),
  numeric("shared_neighbours", "Shared", "Concepts linked to both", counted),
  numeric("pubmed_elsewhere", "PubMed", "Records outside this corpus that hold both", orDash(counted)),
].filter(({ key }) => key === "rank" || listing.columns.includes(key));

function selection() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const [one, other] = ["type-1", "type-2"].map((id) => byId(id).value);
  const fits = (a, b) => (!one || a === one) && (!other || b === other);
  const { key, sign } = order;
  const compare = (a, b) =>
    typeof a[key] === "string" ? a[key].localeCompare(b[key]) : (a[key] ?? -1) - (b[key] ?? -1);
  return rows
    .filter((row) => !hiddenRows.has(row) && !hiddenConcepts.has(row.source) && !hiddenConcepts.has(row.target))
    .filter((row) => fits(row.source_type, row.target_type) || fits(row.target_type, row.source_type))
    .filter((row) => {
      const text = [row.source_name, row.target_name, row.source, row.target, row.bridges].join(" ");
      return words.every((word) => text.toLowerCase().includes(word));
    })
    .sort((a, b) => sign * compare(a, b) || a.rank - b.rank);
}

function button(attributes, text, action) {
  const node = html("button", { type: "button", ...attributes }, text);
  node.addEventListener("click", (event) => {
    event.stopPropagation();
    action();
    draw();
  });
  return node;
}

function drawRow(row) {
  const isOpen = openRows.has(row);
  const toggle = () => openRows.delete(row) || openRows.add(row);
  const opener = button({ class: "plain", "aria-label": "Evidence", "aria-expanded": isOpen }, isOpen ? "▾" : "▸", toggle);
  const hider = button({ class: "plain hide", title: "Hide this row" }, "✕", () => hiddenRows.add(row));
  const cells = columns.map(({ isText, cell }) => html("td", { class: isText ? "" : "number" }, ...cell(row)));
  const line = html("tr", { class: "row", id: `row-${row.rank}` }, html("td", {}, opener), ...cells, html("td", {}, hider));
  line.addEventListener("click", () => opener.click());
  if (!isOpen) return [line];
  const hiders = ["source", "target"].map((end) =>
    button({}, `Hide all rows of ${row[`${end}_name`]}`, () => hiddenConcepts.add(row[end])));
  const panel = filled(evidenceOf(row.rank - 1), {}, [html("div", { class: "controls" }, ...hiders)]);
  return [line, html("tr", {}, html("td", { colspan: columns.length + 2 }, panel))];
}

function drawHeading({ key, title, hint, isText }) {
  const isSorted = order.key === key;
  const sign = isSorted ? -order.sign : isText || key === "rank" ? 1 : -1;
  const sorter = button({ class: "plain", title: hint ?? "", id: `sort-${key}` }, title, () => (order = { key, sign }));
  const state = !isSorted ? "none" : order.sign > 0 ? "ascending" : "descending";
  return html("th", { class: isText ? "" : "number", "aria-sort": state }, sorter);
}

function draw() {
  const chosen = selection();
  const focused = document.activeElement.closest("#links [id]")?.id;
  byId("links").tHead.replaceChildren(html("tr", {}, html("th"), ...columns.map(drawHeading), html("th")));
  byId("links").tBodies[0].replaceChildren(...chosen.flatMap(drawRow));
  byId("shown").textContent = `${counted(chosen.length)} of ${counted(rows.length)} rows`;
  byId("restore").hidden = !(hiddenRows.size + hiddenConcepts.size);
  const again = focused && byId(focused);
  if (again) (again.querySelector("button") ?? again).focus({ preventScroll: true });
}

function download() {
  // As in links.csv, an apostrophe keeps a spreadsheet from running a name as a formula.
  const cell = (value) =>
    typeof value === "string" ? `"${value.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"` : (value ?? "");
  const lines = [listing.columns, ...selection().map((row) => listing.columns.map((name) => row[name]))];
  const file = new Blob(["\ufeff", ...lines.map((line) => `${line.map(cell).join(",")}\n`)], { type: "text/csv" });
  html("a", { href: URL.createObjectURL(file), download: "selection.csv" }).click();
}

function reveal() {
  const row = rows[Number(location.hash.replace("#row-", "")) - 1];
  if (row) {
    openRows.add(row);
    if (!selection().includes(row)) {
      for (const id of ["search", "type-1", "type-2"]) byId(id).value = "";
      byId("restore").click();
    }
  }
  draw();
  if (row) byId(`row-${row.rank}`).scrollIntoView({ block: "start" });
}

const types = [...new Set(rows.flatMap((row) => [row.source_type, row.target_type]))].filter(Boolean).sort();
for (const id of ["type-1", "type-2"]) {
  byId(id).append(...types.map((type) => new Option(type, type)));
  byId(id).hidden = types.length < 2;
}
for (const id of ["search", "type-1", "type-2"]) byId(id).addEventListener("input", draw);
byId("download").addEventListener("click", download);
byId("restore").addEventListener("click", () => {
  hiddenRows.clear();
  hiddenConcepts.clear();
  draw();
});
addEventListener("hashchange", reveal);
reveal();
