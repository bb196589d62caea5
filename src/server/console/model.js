// One version of a model: its siblings, its signature, and the way to try it.
import { stateBadge } from "./catalog.js";
import { ChatView } from "./chat.js";
import { element, instantiate, setChildren, setText } from "./dom.js";
import { linkTo } from "./place.js";
import { PredictView } from "./predict.js";
import { path } from "./server.js";
import { signatureView } from "./signature.js";

export class ModelView {
  #parts = instantiate("model");
  #lifetime = new AbortController();
  #server;
  #project;
  #name;
  #version; // Fixed once known, so that a new default can't part the signature from the answers.
  #listed; // The version's entry in the catalog, as JSON.
  #listedAtLoad;

  root = this.#parts.root;

  constructor(server, catalog, { model, version }) {
    this.#server = server;
    this.#project = catalog.project;
    this.#name = this.#parts.name.textContent = model;
    this.#version = version;
    this.#parts.retry.addEventListener("click", () => {
      this.focus();
      this.#load();
    });
    this.update(catalog);
    this.#load();
  }

  close() {
    this.#lifetime.abort();
  }

  focus() {
    this.#parts.name.focus();
  }

  update(catalog) {
    const { versions = [], defaultVersion } = catalog.models.find(({ name }) => name === this.#name) ?? {};
    this.#version ||= defaultVersion;
    setChildren(this.#parts.versions, versions.map((version) => this.#versionLink(version, defaultVersion)));

    const shown = versions.find(({ name }) => name === this.#version);
    // One that has failed gives its reason in place of a signature.
    const refusal = shown?.state === "READY" && shown.error;
    setText(this.#parts.warning, refusal ? `Its newer files are not being served: ${refusal}` : "");

    this.#listed = JSON.stringify(shown);
    const failedToLoad = !this.#parts.retry.hidden;
    if (failedToLoad && this.#listed !== this.#listedAtLoad) this.#load();
  }

  #versionLink(version, defaultVersion) {
    const link = element(
      "a",
      { href: linkTo({ model: this.#name, version: version.name }), "aria-current": version.name === this.#version },
      `Version ${version.name} `,
      version.name === defaultVersion && element("span", { class: "badge" }, "default"),
      " ",
      stateBadge(version),
    );
    return element("li", {}, link);
  }

  async #load() {
    const { loading, error, retry, body } = this.#parts;
    const { signal } = this.#lifetime;
    const model = path`models/${this.#name}` + (this.#version ? path`/versions/${this.#version}` : "");
    this.#listedAtLoad = this.#listed;
    loading.textContent = "Loading the model…";
    error.textContent = "";
    retry.hidden = true;
    try {
      const signature = await this.#server.getInProject(`v1/${model}/signature`, signal);
      const View = signature.kind === "language" ? ChatView : PredictView;
      const route = path`v1/projects/${this.#project}/` + model;
      body.replaceChildren(signatureView(signature), new View(this.#server, route, signature, signal).root);
    } catch (failure) {
      error.textContent = failure.message;
      retry.hidden = false;
    }
    loading.textContent = "";
  }
}
