// Puts the page together. Each view lives until the signal that it is given.
import { askForKey, currentKey, setUpAccess } from "./access.js";
import { CatalogView } from "./catalog.js";
import { element, instantiate } from "./dom.js";
import { jobsView } from "./jobs.js";
import { ModelView } from "./model.js";
import { currentPlace } from "./place.js";
import { poll } from "./poll.js";
import { Server } from "./server.js";
import { trafficView } from "./traffic.js";

const projectName = document.getElementById("project");

// All that is shown for one key and one project.
class Workspace {
  #lifetime = new AbortController();
  #list = new CatalogView();
  #main = element("main");
  #activity = element("aside", { "aria-label": "Activity" });
  #catalog;
  #model;
  #refused = false;

  server = new Server(currentKey(), currentPlace().project);

  constructor() {
    projectName.textContent = "";
    document.getElementById("workspace").replaceChildren(this.#list.root, this.#main, this.#activity);
    poll(() => this.#refresh(), this.#list.alert, this.#lifetime.signal);
  }

  close() {
    this.#lifetime.abort();
    this.#model?.close();
  }

  openPlace() {
    if (!this.#catalog) return;
    const place = currentPlace();
    this.#model?.close();
    this.#model = place.model ? new ModelView(this.server, this.#catalog, place) : undefined;
    this.#main.replaceChildren((this.#model ?? instantiate("welcome")).root);
    this.#list.show(this.#catalog);
    document.title = place.model ? `${place.model} · Portent` : "Portent";
  }

  focusModel() {
    this.#model?.focus();
  }

  async #refresh() {
    const { signal } = this.#lifetime;
    const isFirst = !this.#catalog;
    this.#catalog = await this.server.getInProject("v1/catalog", signal).catch((error) => this.#fail(error));
    this.#refused = false;
    this.#list.show(this.#catalog);
    if (!isFirst) return this.#model?.update(this.#catalog);

    const { project } = this.#catalog;
    projectName.textContent = project;
    this.#activity.append(trafficView(this.server, project, signal), jobsView(this.server, project, signal));
    this.openPlace();
  }

  #fail(error) {
    this.#list.stopLoading();
    // Only once, or the form would keep taking the focus.
    if ([401, 403].includes(error.status) && !this.#refused) {
      this.#refused = true;
      askForKey();
    }
    throw error;
  }
}

let workspace = new Workspace();

function connect() {
  workspace.close();
  workspace = new Workspace();
}

setUpAccess(connect);
addEventListener("hashchange", () => {
  if (currentPlace().project !== workspace.server.project) return connect();
  workspace.openPlace();
  workspace.focusModel();
});
addEventListener("pagehide", () => workspace.close());
addEventListener("pageshow", (event) => event.persisted && connect());
