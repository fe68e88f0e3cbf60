// What the tasks share, and the jsPsych plugin that runs one trial. Each task is a file NAME.js. It defines the
// constant `task`, with:
//   layout(trial, geometry, view)  Says where the trial's pictures go in a view of that width and height, and under
//                                  `fits` whether they do.
//   show(stage, trial, context)    Shows the trial, and returns its columns of data. If `response` is among them and
//                                  is null, the observer is told the setting `too_slow`.
//   preload(paths)                 Returns the jsPsych trial that loads the pictures of a run.
//   hasFixation                    Whether there is a spot, which is then shown for longer after each screen of text.
//   shufflesTrials                 Whether each observer gets the list's trials in an order of their own.
//   illustration                   HTML to show under the instructions. It may be left out.
// A `trial` is what the task's Python code has written as `Trial.for_runner`. Its `context` follows from its position
// in the session: durationMs, pauseMs (before the first picture), isPractice, and progress (such as "3 of 40").
const LOADING_TEXT = "Loading the pictures…";

function preloadImages(paths) {
  return {
    type: jsPsychPreload,
    images: paths,
    message: paragraphs([LOADING_TEXT]),
    continue_after_error: true,
    max_load_time: LOAD_MS,
  };
}

// Returns a canvas that can be drawn at once. At the picture's own size, its pixels are copied unchanged.
function resized(picture, { width, height }) {
  const copy = element("canvas", { width, height });
  const context2d = copy.getContext("2d");
  context2d.imageSmoothingQuality = "high";
  context2d.drawImage(picture, 0, 0, width, height);
  return copy;
}

async function loadPicture(path, size) {
  const image = element("img", { src: path });
  await image.decode();
  return resized(image, size);
}

// The size on the screen of a picture that is shown whole, in front of the eyes.
function shownSize(trial, geometry) {
  const [ownWidth, ownHeight] = trial.size;
  if (!settings.degrees) return { width: ownWidth, height: ownHeight };
  const width = Math.round(2 * geometry.pixels(settings.degrees / 2));
  return { width, height: Math.round((width * ownHeight) / ownWidth) };
}

function sizeColumns({ width }, geometry) {
  return { shown_px: width, shown_degrees: rounded(2 * geometry.degrees(width / 2), 3) };
}

// Its result has the trial's `columns`, unless the trial was interrupted.
class TaskPlugin {
  static info = {
    name: settings.task,
    version: "2.0.0",
    // jsPsych copies a trial's parameters, but passes a function on as it is.
    parameters: { getTrial: { type: jsPsychModule.ParameterType.FUNCTION } },
    data: {},
  };

  async trial(display, { getTrial }) {
    const { trial, context, geometry, frameHz } = getTrial();
    const stage = new Stage(display, geometry, frameHz);
    try {
      return { columns: await task.show(stage, trial, context), zoom: stage.zoom };
    } catch (error) {
      if (error instanceof Interrupted) return {};
      throw error;
    } finally {
      stage.close();
    }
  }
}
