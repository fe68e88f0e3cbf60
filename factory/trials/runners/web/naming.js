// One trial of the naming task: a picture with a box to type into. See trial.js for what a task defines.
const FORM_CSS_PX = 68; // the height of the box, with the hint under it
let draft = ""; // what was typed before an interruption

function answerBox(stage) {
  const box = element("input", {
    id: "answer",
    value: draft,
    maxLength: 200,
    autocomplete: "off",
    spellcheck: false,
    ariaLabel: "What is it?",
  });
  stage.listen(box, "input", () => {
    draft = box.value;
  });
  // Neither a click beside the box nor the Tab key may take the keyboard away from it.
  stage.listen(window, "mousedown", (event) => {
    if (event.target !== box) event.preventDefault();
  });
  stage.listen(box, "keydown", (event) => {
    if (event.key === "Tab") event.preventDefault();
  });
  return box;
}

// Resolves with the time at which Enter is pressed, once something has been typed.
function timeOfAnswer(stage, form, box) {
  return new Promise((resolve) => {
    stage.listen(form, "submit", (event) => {
      event.preventDefault();
      if (box.value.trim()) resolve(event.timeStamp);
    });
  });
}

const task = {
  hasFixation: false,
  shufflesTrials: true, // several observers name the pictures of one list
  preload: preloadImages,

  // The picture and the form under it are centered together.
  layout(trial, geometry, view) {
    const size = shownSize(trial, geometry);
    const left = Math.round((view.width - size.width) / 2);
    const top = Math.round((view.height - size.height - FORM_CSS_PX * devicePixelRatio) / 2);
    return { size, corner: { left, top }, fits: left >= 0 && top >= 0 };
  },

  async show(stage, trial, context) {
    const { size, corner } = this.layout(trial, stage.geometry, stage);
    stage.draw([]);
    const pauseBegan = await stage.nextFrame();
    const picture = await stage.unlessInterrupted(loadPicture(trial.images[0], size));
    const box = answerBox(stage);
    const form = element("form", { id: "naming" }, box, `Picture ${context.progress}. ${settings.keys}`);
    form.style.top = `${(corner.top + size.height) / stage.zoom}px`;

    const onset = await stage.frameAt(pauseBegan + context.pauseMs);
    stage.draw([{ picture, ...corner }]);
    stage.markAsOpenForAnswers(trial);
    stage.display.append(form);
    box.focus();
    const answeredAt = await stage.unlessInterrupted(timeOfAnswer(stage, form, box));
    draft = "";
    return {
      id: trial.id,
      image_sha256: trial.image_sha256,
      answer: box.value,
      rt: Math.round(answeredAt - onset),
      ...sizeColumns(size, stage.geometry),
    };
  },
};
