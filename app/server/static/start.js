// A file of its own, since the content security policy allows no inline script.
const main = document.querySelector("main");

// Swagger UI fills a form's optional fields with made-up values, and sends them. They start empty instead.
function emptyOptionalFields(spec) {
  for (const operation of Object.values(spec.paths).flatMap(Object.values)) {
    const form = operation.requestBody?.content["multipart/form-data"]?.schema;
    const schema = form?.$ref ? spec.components.schemas[form.$ref.split("/").pop()] : form;
    for (const [name, field] of Object.entries(schema?.properties ?? {})) {
      if (!schema.required?.includes(name)) field.examples = [field.type === "array" ? [] : (field.default ?? "")];
    }
  }
  return spec;
}

fetch(main.dataset.document)
  .then((response) => response.json())
  .then((spec) => SwaggerUIBundle({ domNode: main, spec: emptyOptionalFields(spec), validatorUrl: null }));
