// A job's live progress, its cancel button, and its failure notice.

import { encodePath, getJson, postJson } from "../api/client.js";
import { AsyncRegion, sleep } from "../ui/async.js";
import { createError } from "../ui/blocks.js";
import { createButton } from "../ui/controls.js";
import { createElement, replaceContent } from "../ui/dom.js";
import { capitalize, formatPercent } from "../ui/format.js";

const LONG_POLL_SECONDS = 0.4;
const RETRY_INTERVAL_MS = 2000;

export const isUnfinished = ({ status }) => status === "queued" || status === "running";

/**
 * Returns a node that shows the progress of `job`, and then `renderResult(job)`. Polling stops when `signal` aborts.
 */
export function watchJob(job, signal, renderResult) {
  const jobPath = encodePath`v1/jobs/${job.id}`;
  const progressBar = createElement("progress", { max: 1, "aria-label": "Progress" });
  const [stage, percentage] = [createElement("span.grow", { role: "status" }), createElement("span.muted")];
  const [region, cancelStatus] = [new AsyncRegion(), new AsyncRegion()];
  const cancelButton = createButton("Cancel", () =>
    cancelStatus.loadIfIdle(async () => void (await postJson(`${jobPath}/cancel`))),
  );
  const setStage = (text) => stage.textContent !== text && replaceContent(stage, text);

  const pollJob = async () => {
    replaceContent(
      region.node,
      createElement("div.row", stage, percentage),
      progressBar,
      createElement("div.row", cancelButton, createElement("small", "The job continues if you leave this page.")),
      cancelStatus.node,
    );
    while (isUnfinished(job) && !signal.aborted) {
      progressBar.value = job.progress;
      replaceContent(percentage, formatPercent(job.progress));
      try {
        job = await getJson(jobPath, { wait: LONG_POLL_SECONDS });
        setStage(job.status === "queued" ? "Queued…" : `${capitalize(job.stage)}…`);
      } catch (error) {
        if (error.status > 0 && error.status < 500) throw error;
        setStage("The server is not responding. The job is not lost. Retrying…");
        await sleep(RETRY_INTERVAL_MS);
      }
    }
    return signal.aborted ? null : renderResult(job);
  };
  setStage("Starting…");
  region.node.classList.add("no-busy-indicator");
  region.load(pollJob);
  return region.node;
}

/** Creates the notice for a failed or canceled `job`. A job that an earlier release stored has no `error_info`. */
export const createJobFailureNotice = (job) =>
  job.status === "failed"
    ? createError(`The job failed. ${job.error}`, job.error_info?.code)
    : createElement("p.notice", { role: "status" }, "The job was canceled. No result was stored.");
