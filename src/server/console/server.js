// Calls on the server, with one key and in one project. Paths are relative, to work under a proxy's prefix.

export class ServerError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// Portent has two forms of error, and a proxy may have its own.
async function messageOf(response) {
  const text = await response.text();
  try {
    const { error } = JSON.parse(text);
    return error.message ?? error;
  } catch {
    return `${response.status} ${response.statusText} ${text}`.trim();
  }
}

// Escapes each name in a template.
export const path = (parts, ...names) => String.raw({ raw: parts }, ...names.map(encodeURIComponent));

export class Server {
  #key;

  // An empty `project` stands for the served one.
  constructor(key, project) {
    this.#key = key;
    this.project = project;
  }

  get hasKey() {
    return this.#key !== "";
  }

  // Takes fetch's options. Throws unless the status is that of a success.
  async send(route, options) {
    const headers = this.hasKey ? { Authorization: `Bearer ${this.#key}` } : {};
    const response = await fetch(route, { headers, cache: "no-store", ...options }).catch((error) => {
      throw options.signal?.aborted ? error : new ServerError("The server does not answer.");
    });
    if (!response.ok) throw new ServerError(await messageOf(response), response.status);
    return response;
  }

  async get(route, signal) {
    return (await this.send(route, { signal })).json();
  }

  async post(route, body, signal) {
    return (await this.send(route, { method: "POST", body: JSON.stringify(body), signal })).json();
  }

  // For routes that take the project as a parameter.
  getInProject(route, signal) {
    return this.get(this.project ? route + path`?project=${this.project}` : route, signal);
  }
}
