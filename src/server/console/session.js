// A session on the server. It starts when it is first used.
import { curl, quotedUrl } from "./curl.js";
import { path, ServerError } from "./server.js";

// The name and the data of each server-sent event.
async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const blocks = (unfinished + read.value).split("\n\n");
    unfinished = blocks.pop();
    for (const block of blocks) {
      const [, name, data] = /^event: (\w+)\ndata: (.*)$/s.exec(block);
      yield [name, JSON.parse(data)];
    }
  }
}

export class Session {
  #server;
  #startRoute;
  #route; // A promise, once the session has been asked for.
  #calls = []; // Those that made the context what it is.

  constructor(server, modelRoute) {
    this.#server = server;
    this.#startRoute = `${modelRoute}/sessions`;
  }

  // Gives the number of tokens.
  async addContext(input, signal) {
    const reply = await this.#server.post(`${await this.#started()}:addContext`, input, signal);
    this.#calls.push(["addContext", input]);
    return reply.tokens_processed;
  }

  // Calls `onChunk` as the answer streams, and gives the summary. The turn joins the context only if it completes.
  async execute(options, onChunk, signal) {
    const input = { ...options, keep: true };
    const request = { method: "POST", body: JSON.stringify(input), signal };
    const response = await this.#server.send(`${await this.#started()}:execute`, request);
    let summary;
    for await (const [name, data] of events(response)) {
      if (name === "error") throw new ServerError(data.error);
      if (name === "complete") summary = data;
      else onChunk(data);
    }
    if (!summary) throw new ServerError("The answer broke off.");
    this.#calls.push(["execute", input]);
    return summary;
  }

  // The request outlives the page. If it fails, the session is gone already or will expire.
  close() {
    this.#route?.then((route) => this.#server.send(route, { method: "DELETE", keepalive: true })).catch(() => {});
  }

  // Commands that bring a new session to where this one is.
  asShellScript() {
    if (this.#calls.length === 0) return "";
    const start = `session=$(${curl(this.#server, quotedUrl(this.#startRoute), ["{}"], ["-s"])} | cut -d'"' -f4)`;
    const calls = this.#calls.map(([verb, input]) =>
      curl(this.#server, `${quotedUrl("v1/sessions/")}"$session":${verb}`, [JSON.stringify(input)], ["-N"]),
    );
    return [start, ...calls].join("\n");
  }

  // This is never aborted: without the id, the session could not be deleted.
  #started() {
    this.#route ??= this.#server.post(this.#startRoute, {}).then(
      ({ session }) => path`v1/sessions/${session}`,
      (error) => {
        this.#route = undefined;
        throw error;
      },
    );
    return this.#route;
  }
}
