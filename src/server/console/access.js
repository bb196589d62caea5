// The form for the key and the project.
import { currentPlace, linkTo } from "./place.js";

const STORED_AS = `portent-key ${location.pathname}`; // Servers behind one proxy each have their own.
const form = document.getElementById("access");
const toggle = document.getElementById("access-toggle");
const fields = form.elements;

// A browser that is set to store nothing throws. The key then lasts as long as the page.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let key = withStorage((storage) => storage.getItem(STORED_AS)) ?? "";

export const currentKey = () => key;

function setOpen(open) {
  form.hidden = !open;
  toggle.setAttribute("aria-expanded", open);
  fields.key.value = open ? key : "";
  fields.project.value = currentPlace().project;
  (open ? fields.key : toggle).focus();
}

export function askForKey() {
  if (form.hidden) setOpen(true);
}

export function setUpAccess(connect) {
  toggle.addEventListener("click", () => setOpen(form.hidden));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    key = fields.key.value.trim();
    withStorage((storage) => (key ? storage.setItem(STORED_AS, key) : storage.removeItem(STORED_AS)));
    const project = fields.project.value.trim();
    if (project !== currentPlace().project) history.pushState(null, "", linkTo({ project }));
    setOpen(false);
    connect();
  });
}
