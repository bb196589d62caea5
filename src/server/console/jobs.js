// The progress of batch jobs.
import { element, instantiate, note, setChildren, setText } from "./dom.js";
import { counted } from "./format.js";
import { poll } from "./poll.js";
import { path } from "./server.js";

const NEWEST = 8;

function entry({ jobId, state, errorMessage, predictionOutput: { progress, predictionCount, errorCount } }) {
  const counts = [counted(BigInt(predictionCount), "prediction"), counted(BigInt(errorCount), "error")];
  const badge = element("span", { class: "badge", "data-state": state.toLowerCase() }, state.toLowerCase());
  return element(
    "li",
    {},
    element("div", { class: "row spread" }, element("span", { class: "name" }, jobId), badge),
    element("progress", { value: progress, "aria-label": `Progress of ${jobId}` }),
    note([`${Math.floor(100 * progress)}%`, ...counts].join(" · ")),
    errorMessage && element("p", { class: "error" }, errorMessage),
  );
}

export function jobsView(server, project, signal) {
  const parts = instantiate("jobs");
  const list = async (query) => ({
    jobs: [],
    ...(await server.get(path`v1/projects/${project}/jobs?` + new URLSearchParams(query), signal)),
  });

  async function refresh() {
    const { jobs, nextPageToken } = await list({ pageSize: NEWEST });
    // Jobs run oldest first, so a long queue would hide the one that moves.
    if (nextPageToken && jobs.some(({ state }) => state === "QUEUED")) {
      const running = await list({ filter: "state:RUNNING" });
      jobs.unshift(...running.jobs.filter(({ jobId }) => !jobs.some((job) => job.jobId === jobId)));
    }
    setChildren(parts.list, jobs.map(entry));
    const extent = nextPageToken ? `Only the newest ${NEWEST} are listed, and any that is running.` : "";
    setText(parts.note, jobs.length > 0 ? extent : "No batch jobs yet.");
  }

  poll(refresh, parts.error, signal);
  return parts.root;
}
