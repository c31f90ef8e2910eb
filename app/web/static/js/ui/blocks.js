// Layout blocks and notices. Notices render the options that a server's message names.

import { renderOptions } from "../api/options.js";
import { createElement } from "./dom.js";

export const createPageHeader = (title, subtitle, ...actions) =>
  createElement(
    "header.page-header",
    createElement("div", createElement("h1", title), subtitle ? createElement("p.lead", subtitle) : null),
    createElement("div.row", actions),
  );

export const createCard = (title, subtitle, ...content) =>
  createElement(
    "section.card.stack",
    { "aria-label": title },
    createElement("header", createElement("h2", title), subtitle ? createElement("p.muted", subtitle) : null),
    content,
  );

export const createBadge = (text, variant = "neutral") => createElement(`span.badge.${variant}`, text);

export const createEmptyState = (title, text, ...actions) =>
  createElement("div.card.empty.stack", createElement("h2", title), createElement("p.muted", text), actions);

/** Creates a definition list from [name, value] entries, skipping those without a value. */
export const createPropertyList = (entries) =>
  createElement(
    "dl.properties",
    entries.map(([name, value]) => (value ? [createElement("dt", name), createElement("dd", value)] : null)),
  );

/** Creates an error notice. `code` is the server's error code, if there is one. */
export const createError = (message, code) =>
  createElement("p.notice.error", { role: "alert", "data-code": code }, renderOptions(message));

/** Creates a notice for each of `warnings`, which are strings or { code, message }. */
export const createWarnings = (warnings) =>
  warnings.map((warning) =>
    createElement("p.notice.warning", { "data-code": warning.code }, renderOptions(warning.message ?? warning)),
  );

export function createNotes(messages) {
  const items = messages.map((message) => createElement("li", renderOptions(message)));
  return items.length ? createElement("ul.notes", items) : null;
}
