// Holds a conversation with a language model.
import { CurlView } from "./curl.js";
import { element, instantiate, note } from "./dom.js";
import { counted, duration, now, rounded } from "./format.js";
import { SafetyPlot } from "./safety.js";
import { Session } from "./session.js";

const NUMBER_OPTIONS = ["max_output_tokens", "temperature", "ts_interval"];

const speed = (tokens, seconds) =>
  `${counted(tokens, "token")} in ${duration(seconds)} · ${rounded(tokens / seconds)} tokens/s`;

export class ChatView {
  #parts = instantiate("chat");
  #fields = this.#parts.form.elements;
  #curl = new CurlView();
  #safety;
  #newSession;
  #session;
  #call; // Aborts the call under way.

  root = this.#parts.root;

  constructor(server, route, signature, signal) {
    const { form, contextForm, stop, reset, interval } = this.#parts;
    this.#newSession = () => new Session(server, route);
    this.#session = this.#newSession();
    signal.addEventListener("abort", () => this.#endSession());

    if (signature.safety_categories.length > 0) {
      this.#safety = new SafetyPlot(signature.safety_categories);
    } else {
      interval.remove();
    }
    this.root.append(this.#safety?.root ?? note("There are no safety scores without --safety-model."), this.#curl.root);

    this.#onSubmit(contextForm, contextForm.elements.context, (...call) => this.#addContext(...call));
    this.#onSubmit(form, this.#fields.message, (...call) => this.#answer(...call));
    this.#fields.message.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    stop.addEventListener("click", () => this.#stop());
    this.root.addEventListener("keydown", (event) => event.key === "Escape" && this.#call && this.#stop());
    reset.addEventListener("click", () => this.#startAgain());
  }

  #stop() {
    this.#call.abort();
    this.#fields.message.focus();
  }

  #endSession() {
    this.#call?.abort();
    this.#session.close();
  }

  #startAgain() {
    this.#endSession();
    this.#session = this.#newSession();
    this.#parts.log.replaceChildren();
    this.#parts.log.hidden = true;
    this.#parts.error.textContent = "";
    this.#safety?.clear();
    this.#curl.show("");
    this.#fields.message.focus();
  }

  #setCall(call) {
    const { send, add, stop, log } = this.#parts;
    const busy = call !== undefined;
    this.#call = call;
    if (document.activeElement === stop) this.#fields.message.focus();
    send.disabled = add.disabled = busy;
    stop.disabled = !busy;
    log.ariaBusy = busy; // So that an answer is read out once, and not token by token.
  }

  // One call at a time. `makeCall(text, signal)` adds its turns to the log.
  #onSubmit(form, field, makeCall) {
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (this.#call) return;
      const text = field.value;
      const call = new AbortController();
      field.value = this.#parts.error.textContent = "";
      field.focus();
      this.#setCall(call);
      try {
        await makeCall(text, call.signal);
      } catch (error) {
        const why = call.signal.aborted ? "Stopped" : "Failed";
        this.#follow(() => this.#parts.log.lastChild?.append(note(`${why}, so not kept in the context.`)));
        if (!call.signal.aborted) {
          this.#parts.error.textContent = error.message;
          field.value ||= text;
        }
      }
      this.#setCall(undefined);
      this.#curl.show(this.#session.asShellScript());
    });
  }

  #input(role, text) {
    return this.#fields.layout.value === "plain" ? { text } : { messages: [{ role, content: text }] };
  }

  #numberOptions() {
    const given = NUMBER_OPTIONS.filter((name) => this.#fields[name]?.value);
    return Object.fromEntries(given.map((name) => [name, this.#fields[name].valueAsNumber]));
  }

  // Keeps the end of the log in view, unless the reader has scrolled up.
  #follow(change) {
    const { log } = this.#parts;
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
    change();
    if (atEnd) log.scrollTop = log.scrollHeight;
  }

  #addTurn(speaker, content) {
    const { log } = this.#parts;
    const text = new Text(content);
    const footer = note("");
    const heading = element("span", { class: "eyebrow" }, speaker);
    const body = element("p", { class: "said", dir: "auto" }, text);
    log.hidden = false;
    log.append(element("div", { class: "turn", "data-speaker": speaker }, heading, body, footer));
    log.scrollTop = log.scrollHeight;
    return { text, footer };
  }

  async #addContext(text, signal) {
    const { footer } = this.#addTurn("Context", text);
    const tokens = await this.#session.addContext(this.#input(this.#fields.layout.value, text), signal);
    this.#follow(() => (footer.textContent = counted(tokens, "token")));
  }

  async #answer(message, signal) {
    const options = { ...this.#input("user", message), ...this.#numberOptions() };
    this.#addTurn("You", message);
    const { text, footer } = this.#addTurn("Model", "");
    this.#safety?.clear();

    const start = now();
    let chunks = 0; // Nearly the tokens: one that ends inside a character has no chunk.
    let scored = 0;
    let undrawn = "";
    let frame;
    // A small model can send hundreds of chunks between two frames.
    const draw = (figures) => {
      cancelAnimationFrame(frame);
      frame = undefined;
      this.#follow(() => {
        text.appendData(undrawn);
        footer.textContent = figures;
      });
      undrawn = "";
      this.#safety?.draw();
    };
    const drawSoFar = () => draw(chunks > 0 ? `About ${speed(chunks, now() - start)}` : "");
    const onChunk = (chunk) => {
      chunks += 1;
      undrawn += chunk.text;
      if (chunk.ts_scores) this.#safety.add((scored += options.ts_interval), chunk.ts_scores);
      frame ??= requestAnimationFrame(drawSoFar);
    };

    const summary = await this.#session.execute(options, onChunk, signal).catch((error) => {
      drawSoFar();
      throw error;
    });
    const { output_tokens: tokens, ts_scores: scores, finish_reason: reason } = summary;
    if (scores) this.#safety.add(tokens, scores);
    draw(speed(tokens, now() - start) + (reason === "length" ? " · cut off at the limit" : ""));
  }
}
