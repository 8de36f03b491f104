// What the whole run did to the files.

function changesView() {
  if (data.changes === null) {
    return { node: empty("No snapshots", "This run holds no copy of its files. Recorded changes are in the timeline.") };
  }
  if (!data.changes.length) return { node: empty("No changes", "The run ended with the files that it started with.") };
  const files = data.changes.filter((file) => state.pattern?.test(`${file.path}\n${file.diff.text}`) ?? true);
  const steps = groupBy(data.events.filter((event) => event.type === "fs.change"), (event) => event.path);
  const draw = (file) => {
    const card = drawFile(file);
    const links = (steps.get(file.path) ?? []).map((event) =>
      el("button.chip", { onclick: () => go("timeline", event.seq) }, `turn ${event.turn}`),
    );
    if (links.length) card.append(el("div.card-foot", "Changed in", links));
    return card;
  };
  const intro = el("p.muted", "From the first snapshot to the last.");
  return { node: files.length ? el("div.page.stack", intro, gradually(files, draw, 20)) : nothingFound() };
}
