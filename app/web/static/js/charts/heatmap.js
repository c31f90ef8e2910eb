// A square table whose cells are shaded by value.

import { createElement } from "../ui/dom.js";

const MAX_LARGE_SIZE = 5;
const MAX_HEADER_LENGTH = 10;
const MAX_ANNOTATED_SIZE = 14;

/**
 * Creates a heat map. `getCell(rowIndex, columnIndex)` returns { text, intensity, hasAlternateHue }, with `intensity`
 * in [0, 1]. The column headers are numbers if `names` would not fit.
 */
export function createHeatmap(title, names, getCell, { rowTitle, columnTitle } = {}) {
  const isNumbered = names.some((name) => name.length > (names.length > MAX_LARGE_SIZE ? 3 : MAX_HEADER_LENGTH));
  const isDense = names.length > MAX_ANNOTATED_SIZE;
  const renderCell = (rowIndex, columnIndex) => {
    const { text, intensity, hasAlternateHue } = getCell(rowIndex, columnIndex);
    const classes = [hasAlternateHue && "alternate-hue", intensity > 0.6 && "saturated", !intensity && "muted"]
      .filter(Boolean)
      .join(" ");
    const tooltip = `${names[rowIndex]} / ${names[columnIndex]}: ${text}`;
    return createElement(
      "td",
      { "--intensity": intensity, class: classes, title: tooltip },
      isDense ? createElement("span.visually-hidden", text) : text,
    );
  };
  const renderRow = (name, rowIndex) =>
    createElement(
      "tr",
      createElement(
        "th",
        { scope: "row" },
        createElement("div", isNumbered && createElement("span.muted", `${rowIndex + 1}. `), name),
      ),
      names.map((_, columnIndex) => renderCell(rowIndex, columnIndex)),
    );
  const columnHeaders = names.map((name, index) =>
    createElement("th", { scope: "col", title: name }, isNumbered ? index + 1 : name),
  );
  const header = createElement(
    "thead",
    columnTitle &&
      createElement("tr", createElement("td"), createElement("th.caption", { colspan: names.length }, columnTitle)),
    createElement("tr", createElement("td.caption", rowTitle), columnHeaders),
  );
  const table = createElement(
    "table.heatmap",
    { "aria-label": title },
    header,
    createElement("tbody", names.map(renderRow)),
  );
  table.classList.toggle("dense", isDense);
  table.classList.toggle("large", names.length <= MAX_LARGE_SIZE);
  return createElement("div.scroll", { tabindex: 0 }, table);
}

/** Returns the indices of the `count` largest `values`, in ascending order of index. */
export function findLargestIndices(values, count) {
  const indicesByValue = [...values.keys()].sort((left, right) => values[right] - values[left]);
  return indicesByValue.slice(0, count).sort((left, right) => left - right);
}
