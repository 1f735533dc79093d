/** Runs `plate.rs` on the chosen number of workers, and shows what it reports. */

import { type Job, type Log, type Progress, load, start } from "rankwise";

const CHOICES = [1, 2, 3, 4, 6, 8, 12, 16];
/** The heat example's own defaults, so the hash is the one that it prints. */
const [SIZE, STEPS] = [480, 900];

interface Range {
  start: number;
  end: number;
}

/** `News` in `plate.rs`. */
type News =
  | { kind: "block"; ranges: [Range, Range] }
  | { kind: "frame"; step: number; seconds: number; pixels: Uint8Array };

const element = <E extends HTMLElement>(id: string) => document.getElementById(id) as E;
const show = (id: string, text: string) => void (element(id).textContent = text);

const canvas = Object.assign(element<HTMLCanvasElement>("picture"), { width: SIZE, height: SIZE });
const progress = Object.assign(element<HTMLProgressElement>("progress"), { max: STEPS });
const [form, stop] = [element<HTMLFormElement>("controls"), element<HTMLButtonElement>("stop")];
const image = new ImageData(SIZE, SIZE);
const program = load("plate.wasm");
/** The latest run with each number of ranks. */
const runs = new Map<number, { time: string; hash: string }>();
let job: Job<string> | undefined;

function draw(rgb: Uint8Array): void {
  const rgba = image.data.fill(255);
  for (let at = 0; at < rgb.length; at++) rgba[at + Math.floor(at / 3)] = rgb[at];
  canvas.getContext("2d")!.putImageData(image, 0, 0);
}

function outline(rank: number, [rows, columns]: [Range, Range]): void {
  const share = (cells: number) => `${(100 * cells) / SIZE}%`;
  const part = element("parts").appendChild(document.createElement("div"));
  part.textContent = `rank ${rank}`;
  Object.assign(part.style, {
    top: share(rows.start),
    left: share(columns.start),
    height: share(rows.end - rows.start),
    width: share(columns.end - columns.start),
  });
}

function onProgress({ rank, value: news }: Progress<News>): void {
  if (news.kind === "block") return outline(rank, news.ranges);
  draw(news.pixels);
  progress.value = news.step;
  show("step", `${news.step} / ${STEPS}`);
  show("time", `${Math.round(news.seconds * 1e6)} µs`);
}

function onLog({ rank, text }: Log): void {
  const log = element("log");
  log.append(`[${rank}] ${text}\n`);
  log.scrollTop = log.scrollHeight;
}

function record(ranks: number, hash: string): void {
  show("hash", hash);
  runs.set(ranks, { time: element("time").textContent, hash });
  const [[firstRanks, first]] = runs;
  const table = element<HTMLTableSectionElement>("runs");
  table.replaceChildren();
  for (const [count, run] of [...runs].sort(([a], [b]) => a - b)) {
    const verdict = count === firstRanks ? "first run" : run.hash === first.hash ? "same" : "differ";
    const row = table.insertRow();
    for (const text of [count, run.time, run.hash, verdict]) row.insertCell().append(`${text}`);
  }
}

function announce(text: string, state: "running" | "ended" | "failed"): void {
  show("status", text);
  element("status").className = state;
  stop.disabled = state !== "running";
}

async function run(): Promise<void> {
  try {
    const module = await program;
    const ranks = Number(new FormData(form).get("ranks"));
    job?.cancel();
    ["parts", "log"].forEach((id) => show(id, ""));
    ["step", "time", "hash"].forEach((id) => show(id, "–"));
    progress.value = 0;
    announce(`Running. The browser reports ${navigator.hardwareConcurrency} cores.`, "running");

    const args = ["--size", SIZE, "--steps", STEPS];
    job = start<string, News>(module, { ranks, args, onLog, onProgress });
    const [hash] = await job.done;
    record(ranks, hash!);
    announce("Done. Choose another number of ranks: the hash stays the same.", "ended");
  } catch (error) {
    if ((error as Error).name !== "AbortError") announce((error as Error).message, "failed");
  }
}

for (const count of CHOICES) {
  const label = element("choices").appendChild(document.createElement("label"));
  const choice = { type: "radio", name: "ranks", value: count, checked: count === 4 };
  label.append(Object.assign(document.createElement("input"), choice), `${count}`);
}
form.onchange = run;
form.onsubmit = (event) => {
  event.preventDefault();
  void run();
};
stop.onclick = () => {
  job?.cancel();
  announce("Stopped.", "ended");
};
void run();
