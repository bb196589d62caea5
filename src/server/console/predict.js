// Tries a tensor model. The Request field is always what is sent; a text or an image only goes into it.
import { answerView } from "./answer.js";
import { curl, CurlView, quotedUrl } from "./curl.js";
import { instantiate } from "./dom.js";
import { exampleRequest, IMAGE_MARK, withText } from "./example.js";
import { duration, now } from "./format.js";

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

export class PredictView {
  #parts = instantiate("predict");
  #fields = this.#parts.form.elements;
  #curl = new CurlView();
  #server;
  #route;
  #takesImages;
  #call; // Aborts the latest request.

  root = this.#parts.root;

  constructor(server, modelRoute, signature, signal) {
    const { form, text, drop, note } = this.#parts;
    const example = exampleRequest(signature);
    this.#server = server;
    this.#route = `${modelRoute}:predict`;
    this.#takesImages = signature.takes === "images";
    this.#fields.request.value = JSON.stringify(example);
    this.root.append(this.#curl.root);
    signal.addEventListener("abort", () => this.#call?.abort());

    text.hidden = signature.takes !== "texts";
    drop.hidden = !this.#takesImages;
    if (!text.hidden) this.#acceptText(example.instances[0]);
    if (!drop.hidden) this.#acceptImages(signal);
    if (example.instances.length === 0) note.textContent = "An instance has too many values to fill in here.";

    form.addEventListener("input", () => this.#showCurl());
    form.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#predict();
    });
    this.#showCurl();
  }

  #acceptText(example) {
    const { text, request } = this.#fields;
    text.value = example;
    text.addEventListener("input", () => (request.value = withText(request.value, text.value)));
  }

  #acceptImages(signal) {
    const { form, preview, note } = this.#parts;
    const { image } = this.#fields;
    note.textContent = `${IMAGE_MARK} stands for the image.`;
    const use = () => {
      URL.revokeObjectURL(preview.src);
      preview.hidden = true;
      this.#showCurl();
      if (!image.files[0]) return;
      preview.src = URL.createObjectURL(image.files[0]);
      form.requestSubmit();
    };
    preview.addEventListener("load", () => (preview.hidden = false));
    image.addEventListener("change", use);
    signal.addEventListener("abort", () => URL.revokeObjectURL(preview.src));

    // On the whole page, since the browser would leave it for an image that missed.
    const onDrag = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      form.classList.toggle("dragging", event.type === "dragover");
      if (event.type !== "drop") return;
      if (event.dataTransfer.files.length !== 1) return this.#show({ error: "Drop one image at a time." });
      image.files = event.dataTransfer.files;
      use();
    };
    for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
  }

  // Strings, and the image's File in place of each mark. Undefined while the image is missing.
  #body() {
    const request = this.#fields.request.value;
    const [first, ...rest] = this.#takesImages ? request.split(new RegExp(`(?<=")${IMAGE_MARK}(?=")`)) : [request];
    const [image] = this.#fields.image.files;
    return rest.length === 0 || image ? [first, ...rest.flatMap((piece) => [image, piece])] : undefined;
  }

  #showCurl() {
    const body = this.#body();
    this.#curl.show(body ? curl(this.#server, quotedUrl(this.#route), body) : "");
  }

  #show({ status = "", error = "", answer = [] }) {
    this.#parts.status.textContent = status;
    this.#parts.error.textContent = error;
    this.#parts.answer.replaceChildren(...answer);
  }

  async #predict() {
    this.#call?.abort();
    const { signal } = (this.#call = new AbortController());
    const pieces = this.#body();
    if (!pieces) return this.#show({ error: "Choose an image first." });
    this.#show({ status: "Waiting for the model…" });
    try {
      const body = (await Promise.all(pieces.map((piece) => (piece instanceof File ? base64(piece) : piece)))).join("");
      const start = now();
      const reply = await (await this.#server.send(this.#route, { method: "POST", body, signal })).text();
      this.#show({ status: `Answered in ${duration(now() - start)}`, answer: answerView(reply, signal) });
    } catch (error) {
      if (!signal.aborted) this.#show({ error: error.message });
    }
  }
}
