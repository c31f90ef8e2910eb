// Upload, train, predict and list rules through generated types. The results are printed as JSON for the test to check.

import { readFile } from "node:fs/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./graftwood.js";

type Schemas = components["schemas"];

const client = createClient<paths>({
  baseUrl: process.env.GRAFTWOOD_URL,
  headers: { Authorization: `Bearer ${process.env.GRAFTWOOD_API_KEY}` },
});

function unwrap<Data>({ data, error }: { data?: Data; error?: Schemas["Problem"] }): Data {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

// The generator types a file as a string, so the form is built here.
async function buildFileOptions(name: string) {
  const form = new FormData();
  form.set("file", new Blob([await readFile(name, "utf8")]), name);
  return { body: { file: name }, bodySerializer: () => form };
}

async function uploadTable(name: string): Promise<Schemas["DatasetRef"]> {
  return { dataset: unwrap(await client.POST("/v1/datasets", await buildFileOptions(name))).id };
}

async function trainModel(body: Schemas["TLFJob"] | Schemas["MetaForestJob"]) {
  const { id } = unwrap(await client.POST("/v1/jobs", { body }));
  const job = unwrap(await client.GET("/v1/jobs/{job_id}", { params: { path: { job_id: id }, query: { wait: 180 } } }));
  if (job.model_id === null) throw new Error(job.error ?? job.status);
  return job.model_id;
}

async function queryModel(model: string) {
  const params = { path: { model } };
  const rows = [
    { age: 78, pain: "sharp", pressure: null },
    { age: 31, pain: "mild", pressure: 120.5 },
  ];
  const report = unwrap(await client.GET("/v1/models/{model}/metrics", { params }));
  const file = { params, parseAs: "text" as const, ...(await buildFileOptions("target.csv")) };
  return {
    trainedOn: report.algorithm === "tlf" ? report.sources.length : report.domains.length,
    predictions: unwrap(await client.POST("/v1/models/{model}/predict", { params, body: { rows } })).predictions,
    csvLines: unwrap(await client.POST("/v1/models/{model}/predict/file", file)).trim().split("\n").length,
    ruleColumns: unwrap(await client.GET("/v1/models/{model}/rules", { params })).rules.flatMap((rule) =>
      rule.conditions.map((condition) => condition.column),
    ),
  };
}

// @ts-expect-error Each algorithm has its own parameters.
const invalidParams: Schemas["TLFParams"] = { rounds: 2 };

const [source, target, label] = [await uploadTable("source.csv"), await uploadTable("target.csv"), "diagnosis"];
const tlfModel = await trainModel({ algorithm: "tlf", label, sources: [source], target, params: { random_state: 3 } });
const metaForestModel = await trainModel({ algorithm: "meta_forest", label, sources: [source, target] });
const results = {
  tlf: await queryModel(tlfModel),
  meta_forest: await queryModel(metaForestModel),
  errorStatus: (await client.GET("/v1/models/{model}", { params: { path: { model: "nobody" } } })).error?.status,
};
console.log(JSON.stringify(results));
