// The shell command that makes the same request as the console.
import { instantiate } from "./dom.js";

// Linux allows one argument 128 KiB, and a UTF-16 unit takes up to 3 bytes.
const LONGEST_ARGUMENT = 40_000;

const quote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export const quotedUrl = (route) => quote(new URL(route, document.baseURI).href);

const asWord = (piece) => (piece instanceof File ? `"$(base64 <${quote(piece.name)} | tr -d '\\n')"` : quote(piece));

// `url` is a word of the shell's. `body` is a list of pieces: strings, and Files that go in as base64.
export function curl(server, url, body, flags = []) {
  const lines = [["curl", ...flags, url].join(" ")];
  if (server.hasKey) lines.push('-H "Authorization: Bearer $PORTENT_KEY"');
  const ending = (data) => [...lines, data].join(" \\\n  ");
  const words = body.map(asWord).join(" ");
  if (body.length === 1 && words.length <= LONGEST_ARGUMENT) return ending(`--data-raw ${words}`);
  return `printf %s ${words} |\n${ending("--data-binary @-")}`; // printf is built in, and has no such limit.
}

export class CurlView {
  #parts = instantiate("curl");

  root = this.#parts.root;

  constructor() {
    this.#parts.copy.addEventListener("click", () => this.#copy());
    this.show("");
  }

  show(command) {
    this.root.hidden = command === "";
    this.#parts.command.textContent = command;
    this.#parts.status.textContent = "";
  }

  async #copy() {
    const { command, status } = this.#parts;
    try {
      await navigator.clipboard.writeText(command.textContent);
      status.textContent = "Copied";
    } catch {
      // There is no clipboard over plain HTTP, except on loopback.
      getSelection().selectAllChildren(command);
      status.textContent = "Selected, for you to copy";
    }
  }
}
