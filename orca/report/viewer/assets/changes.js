// What the whole run did to the files.

/** One change of a file, named by the step that made it where that is known. */
function changeLink(change) {
  const cause = eventsBySeq.get(edgesInto.get(change.seq)?.[0].from);
  const link = eventLink(cause ?? change);
  link.onclick = () => go("timeline", change.seq);
  link.append(el("span.muted", turnName(change.turn)));
  return link;
}

function changesView() {
  if (data.changes === null) {
    return { node: empty("No snapshots", "This run holds no copy of its files. Recorded changes are in the timeline.") };
  }
  if (!data.changes.length) return { node: empty("No changes", "The last snapshot has the same files as the first.") };
  const files = data.changes.filter((file) => state.pattern?.test(`${file.path}\n${file.diff.text}`) ?? true);
  const steps = groupBy(data.events.filter((event) => event.type === "fs.change"), (event) => event.path);
  const draw = (file) => {
    const card = drawFile(file);
    const links = (steps.get(file.path) ?? []).map(changeLink);
    if (links.length) card.append(el("div.card-foot", links));
    return card;
  };
  const intro = el("p.muted", "From the first snapshot to the last. Under each file, the steps that seem to have changed it.");
  return { node: files.length ? el("div.page.stack", intro, gradually(files, draw, 20)) : nothingFound() };
}
