// The profile of a data set: each column's type, missing values and distribution.

import { renderOptions } from "../api/options.js";
import { createBadge } from "../ui/blocks.js";
import { createElement } from "../ui/dom.js";
import { formatCount, formatInteger, formatNumber, formatPercent } from "../ui/format.js";
import { createPagedTable, defineColumn, defineNumberColumn } from "../ui/table.js";

const MAX_TOP_VALUES = 4;

export const KIND_TITLES = {
  numeric: "Numeric",
  categorical: "Categorical",
  date: "Date",
  id: "Identifier",
  text: "Text",
  empty: "Empty",
};

export const formatShape = (dataset) =>
  `${formatCount(dataset.rows, "row")} · ${formatCount(dataset.columns.length, "column")}`;

/** Returns the warnings of a data set, except those that the profile shows beside their column. */
export function getFileWarnings({ warnings, columns }) {
  const columnProblems = new Set(columns.map(({ problem }) => problem));
  return warnings.filter((warning) => !columnProblems.has(warning));
}

export function createProfileTable(dataset, options) {
  const columns = [
    defineColumn("Column", ({ name }) => name),
    defineColumn("Type", ({ kind, problem }) => createBadge(KIND_TITLES[kind], problem ? "error" : "neutral")),
    defineNumberColumn("Missing", ({ missing }) =>
      missing ? `${formatInteger(missing)} (${formatPercent(missing / dataset.rows)})` : "None",
    ),
    defineColumn("Values", (column) => [renderDistribution(column), renderColumnNote(column)], "wide"),
  ];
  return createPagedTable(`Columns of ${dataset.name}`, columns, dataset.columns, {
    getSearchText: ({ name }) => name,
    cards: true,
    ...options,
  });
}

function renderDistribution(column) {
  if (column.top.length) {
    const topValues = column.top.slice(0, MAX_TOP_VALUES);
    const omittedCount = column.distinct - topValues.length;
    return createElement(
      "div.chips",
      topValues.map(({ value, rows }) =>
        createElement("span.chip", value, " ", createElement("span.muted", formatInteger(rows))),
      ),
      omittedCount > 0 && createElement("span.muted", `and ${formatInteger(omittedCount)} more`),
    );
  }
  if (column.min !== null) {
    const [min, max, mean] = [column.min, column.max, column.mean].map((value) => formatQuantity(value, column.unit));
    return [`${min} to ${max}`, createElement("span.muted", ` · mean ${mean}`)];
  }
  return column.earliest && `${column.earliest} to ${column.latest}`;
}

function formatQuantity(value, unit) {
  if (unit === "%") return `${formatNumber(100 * value)}%`;
  return unit ? `${formatNumber(value)} ${unit === "duration" ? "s" : unit}` : formatNumber(value);
}

function renderColumnNote({ problem, left_out: exclusionReason }) {
  if (problem) return createElement("small.error", renderOptions(problem));
  return exclusionReason && createElement("small", "Excluded from training. ", renderOptions(exclusionReason));
}
