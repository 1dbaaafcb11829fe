// One pair's evidence: a picture of its bridges, then the papers on each side of each.
// Users' text only ever enters the page as text nodes.
const evidence = JSON.parse(document.getElementById("evidence-data").textContent);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const muted = (text) => html("span", { class: "muted" }, text);
const counted = (count) => count.toLocaleString("en");

function paper(place) {
  const [id, date, title, url] = evidence.papers[place];
  const label = title ?? id ?? "";
  const cited = url ? html("a", { href: url, target: "_blank", rel: "noreferrer" }, label) : label;
  return html("li", {}, cited, " ", muted(title ? `${date} · ${id}` : date));
}

const support = ([records, since, papers]) => [
  muted(`${counted(records)} since ${since}`),
  html("ul", {}, ...papers.map(paper)),
];
const route = ([name, via]) => (via ? `${via} → ${name}` : name);

function picture({ names, bridges }) {
  const height = 34 * bridges.length + 10;
  const middle = height / 2;
  const box = (text, x, y, width, kind) => {
    const most = Math.floor(width / 7.4);
    return [
      shape("rect", { class: kind, x, y: y - 14, width, height: 28, rx: 14 }),
      shape("text", { class: kind, x: x + width / 2, y: y + 4 },
        text.length > most ? `${text.slice(0, most - 1)}…` : text),
    ];
  };
  const parts = bridges.flatMap((bridge, place) => {
    const y = 34 * place + 22;
    const line = ([records], start, end) => {
      const bend = (start + end) / 2;
      const d = `M${start} ${middle} C${bend} ${middle} ${bend} ${y} ${end} ${y}`;
      return shape("path", { d, "stroke-width": Math.min(Math.sqrt(records), 9) });
    };
    return [line(bridge[2], 235, 305), line(bridge[3], 665, 595), ...box(route(bridge), 305, y, 290, "")];
  });
  const label = "The concepts that bridge the pair";
  return shape("svg", { class: "bridges", viewBox: `0 0 900 ${height}`, role: "img", "aria-label": label },
    ...parts, ...box(names[0], 0, middle, 235, "end"), ...box(names[1], 665, middle, 235, "end"));
}

function evidenceOf(place) {
  const pair = evidence.pairs[place];
  const panel = html("div", { class: "evidence" });
  if (pair.direct) panel.append(html("div", {}, "Already linked: ", ...support(pair.direct)));
  if (!pair.bridges.length) return filled(panel, {}, [html("p", {}, "No bridge joins the two.")]);
  const scope = pair.shared
    ? `${pair.bridges.length} of the ${counted(pair.shared)} concepts linked to both.`
    : "No concept is linked to both, so these paths take three steps.";
  const headings = ["Bridge", ...pair.names.map((name) => `With ${name}`)];
  const rows = pair.bridges.map((bridge) =>
    html("tr", {}, html("td", {}, route(bridge)), ...bridge.slice(2).map((side) => html("td", {}, ...support(side)))));
  return filled(panel, {}, [
    picture(pair),
    html("p", { class: "muted" }, `${scope} A thicker line has more records behind it.`),
    html("table", {}, html("tr", {}, ...headings.map((text) => html("th", {}, text))), ...rows),
  ]);
}
