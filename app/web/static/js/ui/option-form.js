// Fields for options that usually need no value, such as those that control parsing.

import { OPTIONS } from "../api/options.js";
import { createDisclosure, createField, createSelect } from "./controls.js";
import { createElement } from "./dom.js";

const PARSERS = {
  number: Number,
  text: String,
  list: (text) => text.split(";").flatMap((part) => part.trim() || []),
};

/** A field for each of some options. A field is collapsed until it has a value, or an error lists it in `options`. */
export class OptionForm {
  #collapsedFields = new Map();
  #revealedList = createElement("div.fields");
  #disclosure;
  #onChange;

  /** The fields of `options` write to `values`, and then call `onChange`. */
  constructor(options, values = {}, onChange = () => {}) {
    this.values = values;
    this.#onChange = onChange;
    for (const option of options) this.#collapsedFields.set(option, this.#createOptionField(option));
    this.#disclosure = createDisclosure("Parsing options", () =>
      createElement("div.fields", [...this.#collapsedFields.values()]),
    );
    this.node = createElement("div.stack.tight", this.#revealedList, this.#disclosure);
    this.reveal(Object.keys(values));
  }

  get hasVisibleFields() {
    return this.#disclosure.open || this.#revealedList.childElementCount > 0;
  }

  /**
   * Moves the fields of `options` out of the disclosure. If it is open, they stay, since a move would drop the focus.
   */
  reveal(options = []) {
    if (this.#disclosure.open) return;
    for (const option of options) {
      if (this.#collapsedFields.has(option)) this.#revealedList.append(this.#collapsedFields.get(option));
      this.#collapsedFields.delete(option);
    }
    this.#disclosure.hidden = this.#collapsedFields.size === 0;
  }

  /** Resolves to the result of `request(values)`. If that throws, the fields that the error lists are revealed. */
  async submit(request) {
    try {
      return await request(this.values);
    } catch (error) {
      this.reveal(error.options);
      throw error;
    }
  }

  #createOptionField(option) {
    const { title, hint, choices, type } = OPTIONS[option];
    const setValue = (value) => {
      if (value === undefined) delete this.values[option];
      else this.values[option] = value;
      this.#onChange();
    };
    const control = choices
      ? createSelect([[undefined, "Automatic"], ...choices], this.values[option], setValue)
      : createElement("input", {
          type: type === "number" ? "number" : "text",
          value: [this.values[option] ?? []].flat().join("; "),
          onchange: ({ target }) => setValue(target.value ? PARSERS[type](target.value) : undefined),
        });
    return createField(title, control, hint);
  }
}
