// What all parts share. Text from settings, addresses and observers only ever goes into text nodes.
const settings = JSON.parse(document.getElementById("settings").textContent);
const jsPsych = initJsPsych();
const LOAD_MS = 120_000; // the longest that a file may take to load

const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const rounded = (number, digits) => Number(number.toFixed(digits));

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Returns HTML, in which the texts are escaped.
function paragraphs(texts) {
  return texts.map((text) => element("p", {}, text).outerHTML).join("");
}

// Gives the keyboard to the first button, so that Enter or the space bar presses it.
function focusButton() {
  document.querySelector(".jspsych-btn")?.focus({ preventScroll: true });
}

// Returns a jsPsych trial whose `response` is the index of the button that was pressed.
function message(texts, choices = ["Continue"], illustration = "") {
  const stimulus = paragraphs(texts) + illustration;
  return { type: jsPsychHtmlButtonResponse, stimulus, choices, on_load: focusButton };
}

// Replaces whatever the page shows. `actions` maps each button's label to what it does.
function showScreen(id, texts, actions = {}) {
  const lines = texts.map((text) => element("p", {}, text));
  const buttons = Object.entries(actions).map(([label, onclick]) => {
    return element("button", { className: "jspsych-btn", onclick }, label);
  });
  jsPsych.getDisplayElement().replaceChildren(element("div", { id }, ...lines, ...buttons));
  focusButton();
}

// Trials and pixels come as scripts that call `deliver`, since a page that is opened from disk may not fetch files.
function deliver(content) {
  document.currentScript.content = content;
}

function loadData(path) {
  const script = element("script", { src: `${path}.js` });
  const loaded = new Promise((resolve, reject) => {
    script.onload = () => {
      if (script.content) resolve(script.content);
      else reject(new Error(`${path} is damaged`));
    };
    script.onerror = () => reject(new Error(`${path} could not be loaded`));
  });
  document.head.append(script);
  return withTimeout(LOAD_MS, loaded).finally(() => script.remove());
}

function withTimeout(ms, promise) {
  const timeout = wait(ms).then(() => Promise.reject(new Error("there was no reply in time")));
  return Promise.race([promise, timeout]);
}

addEventListener("keydown", (event) => {
  // A key that is held down would otherwise press one button after another.
  const isTyping = event.target.id === "answer" && event.key !== "Enter";
  if (event.repeat && !isTyping) event.preventDefault();
  // A click beside the button may have taken the keyboard away from it.
  if (["Enter", " "].includes(event.key) && !event.target.closest("button, input")) focusButton();
}, { capture: true });
