// The oddity task or the naming task. The numbers are in index.html, under "settings".
const [settings, allTrials] = ["settings", "trials"].map((id) => JSON.parse(document.getElementById(id).textContent));
const address = new URLSearchParams(location.search);
const jsPsych = initJsPsych();
const session = "s" + jsPsych.randomization.randomID(12);
const participant = address.get("participant") || address.get("PROLIFIC_PID") || session;
const KEYS = ["ArrowLeft", "ArrowRight", "ArrowDown"]; // positions 1 to 3
const CARD_CM = 8.56;

let pixelsPerCm = settings.screen_cm && screen.width / settings.screen_cm;
const pixels = (degrees) => pixelsPerCm * settings.distance_cm * Math.tan((degrees * Math.PI) / 180);
const randomBelow = (count) => Math.floor(Math.random() * count);
const nextFrame = () => new Promise(requestAnimationFrame);
const wait = (ms) => new Promise((go) => setTimeout(go, ms));
const asText = (text) => text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'"); // or a spreadsheet would run it
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const message = (html, button = "Continue") => ({ type: jsPsychHtmlButtonResponse, stimulus: html, choices: [button] });

// Makes a jsPsych plugin of an async function that returns a trial's data.
const plugin = (name, show) =>
  class {
    static info = { name, version: "1.0.0", parameters: { shown: { type: jsPsychModule.ParameterType.OBJECT } }, data: {} };
    async trial(display, { shown }) {
      return { task: name, trial: shown.trial, ...(await show(display, shown)), pixels_per_degree: pixels(1) };
    }
  };

// The spot of Thaler et al. (2013).
function fixationSpot() {
  const spot = element("div", { className: "placed" });
  spot.innerHTML = `<svg viewBox="-3 -3 6 6" width="${pixels(0.6)}" style="display: block"><circle r="3"/>
    <path d="M-3 0H3M0-3V3" stroke="${document.body.style.background}" stroke-width="2"/><circle r="1"/></svg>`;
  spot.style.transform = "translate(-50%, -50%)";
  return spot;
}

function patch(src, position) {
  const [near, far] = [pixels(settings.gap_degrees), pixels(settings.gap_degrees + settings.degrees)];
  const angle = ([210, 330, 90][position] * Math.PI) / 180, radius = (near + far) / 2, side = Math.round(far - near);
  const image = element("img", { src, className: "placed", width: side, height: side, alt: "" });
  const [x, y] = [Math.cos(angle), Math.sin(angle)].map((part) => Math.round(radius * part - side / 2));
  image.style.transform = `translate(${x}px, ${y}px)`;
  return image;
}

const Oddity = plugin("oddity", async (display, shown) => {
  const patches = shown.images.map(patch);
  display.append(fixationSpot());
  await Promise.all([...patches.map((image) => image.decode()), wait(settings.pause_ms - 25)]); // two frames follow
  const before = await nextFrame(), start = await nextFrame(), frameMs = Math.min(start - before, 17);
  let pressed = null, now = start, hidden = null;
  jsPsych.pluginAPI.getKeyboardResponse({ valid_responses: KEYS, callback_function: (event) => (pressed = event) });
  display.append(...patches);
  while (!pressed && now - start < settings.duration_ms + settings.response_ms) {
    now = await nextFrame();
    if (hidden === null && now - start > settings.duration_ms - frameMs / 2) {
      hidden = now;
      patches.forEach((image) => image.remove());
    }
  }
  jsPsych.pluginAPI.cancelAllKeyboardResponses();
  const response = pressed ? 1 + KEYS.findIndex((key) => jsPsych.pluginAPI.compareKeys(key, pressed.key)) : "";
  return { response, rt: pressed?.rt ?? "", duration_ms: settings.duration_ms, shown_ms: Math.round((hidden ?? now) - start) };
});

const Naming = plugin("naming", async (display, shown) => {
  const image = element("img", { src: shown.image, width: Math.round(2 * pixels(settings.degrees / 2)), alt: "" });
  const box = element("input", { id: "answer", autocomplete: "off", maxLength: 200, placeholder: "What is it?" });
  const form = element("form", { id: "naming" });
  await Promise.all([image.decode(), wait(settings.pause_ms)]);
  form.append(image, box);
  display.append(form);
  box.focus();
  const start = performance.now();
  await new Promise((go) => (form.onsubmit = (event) => go(event.preventDefault())));
  const { list, id, image_sha256 } = shown;
  return { list, id, image_sha256, answer: asText(box.value), rt: Math.round(performance.now() - start) };
});

// Random exchanges give each observer an order of their own, and keep other trials between those of one picture.
function reordered(trials) {
  const order = [...trials];
  const near = (at) => order.slice(Math.max(0, at - settings.spacing), at + settings.spacing + 1);
  const isSpaced = (at) => near(at).filter((trial) => trial.group === order[at].group).length === 1;
  for (let turn = 0; turn < 30 * order.length; turn++) {
    const [a, b] = [randomBelow(order.length), randomBelow(order.length)];
    [order[a], order[b]] = [order[b], order[a]];
    if (!isSpaced(a) || !isSpaced(b)) [order[a], order[b]] = [order[b], order[a]];
  }
  return order;
}

function ownList() {
  const count = allTrials.at(-1).list, asked = parseInt(address.get("list"));
  const list = asked > 0 ? 1 + ((asked - 1) % count) : 1 + randomBelow(count);
  return jsPsych.randomization.shuffle(allTrials.filter((trial) => trial.list === list));
}

const calibration = {
  ...message(`<p>Hold a bank card against the screen, and move the slider until the bar is as wide as the card.</p>
    <div id="card"></div><p><input id="card-width" type="range" min="150" max="800" value="325"></p>`),
  on_load() {
    const slider = document.getElementById("card-width");
    slider.oninput = () => {
      document.getElementById("card").style.width = `${slider.value}px`;
      pixelsPerCm = slider.value / CARD_CM;
    };
    slider.oninput();
  },
};

const INSTRUCTIONS = {
  oddity: `<p>Three patches appear around a spot. Two were made in the same way, and one differently. Press the arrow key
    that points to the different one: left for upper left, right for upper right, down for below. Guess if you are not sure.</p>
    <p>${settings.duration_ms < 1000 ? "Keep your eyes on the spot." : "You may move your eyes."}</p>`,
  naming: "<p>Each picture was made from an object. Type what you think it is, or your best guess, and press Enter.</p>",
};

// A patch that the window cuts off would spoil the task, so the start waits until all of them fit.
const reach = () => pixels(settings.task === "oddity" ? settings.gap_degrees + settings.degrees : settings.degrees / 2);
const isTooSmall = () => Math.min(innerWidth, innerHeight) < 2 * reach();
const roomCheck = {
  timeline: [message("<p>The window is too small for the pictures. Please enlarge it, or press F11.</p>")],
  conditional_function: isTooSmall,
  loop_function: isTooSmall,
};

async function save() {
  const rows = jsPsych.data.get().filter({ task: settings.task }).ignore(["plugin_version"]);
  const file = new File([rows.csv()], `${settings.task}_${session}.csv`, { type: "text/csv" });
  const body = new FormData();
  body.append("file", file);
  const post = () => fetch(settings.save_url, { method: "POST", body, signal: AbortSignal.timeout(30000) });
  const isSent = settings.save_url && (await post().then((reply) => reply.ok, () => false));
  const end = element("p", { id: "end", textContent: "That was all. Thank you. " });
  jsPsych.getDisplayElement().replaceChildren(end);
  if (isSent) return;
  const link = element("a", { href: URL.createObjectURL(file), download: file.name, textContent: "this file" });
  end.append("Please give ", link, ", which is now among your downloads, to the experimenter.");
  link.click();
}

const trials = settings.task === "oddity" ? reordered(allTrials) : ownList();
const timeline = [
  { type: jsPsychPreload, images: trials.flatMap((trial) => trial.images ?? [trial.image]) },
  ...(settings.screen_cm ? [] : [calibration]),
  message(`<p>Please sit ${settings.distance_cm} cm from the screen.</p>${INSTRUCTIONS[settings.task]}`, "Start"),
  roomCheck,
];
trials.forEach((shown, done) => {
  if (done && done % settings.break_every === 0) timeline.push(message(`<p>${done} of ${trials.length} done. Take a break.</p>`));
  timeline.push({ type: settings.task === "oddity" ? Oddity : Naming, shown });
});
document.body.style.background = `rgb(${Array(3).fill(settings.background)})`;
document.body.style.color = settings.background < 100 ? "white" : "black";
jsPsych.data.addProperties({ experiment: settings.experiment, participant: asText(participant), session });
document.getElementById("loading").remove();
jsPsych.run(timeline).then(save);
