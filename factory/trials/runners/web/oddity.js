// One trial of the oddity task: three patches in a triangle around a spot. See trial.js for what a task defines.

// Positions 1 to 3 are upper left, upper right and below. Angles run counterclockwise from the right.
const ANGLES = [150, 30, 270];
const KEYS = ["ArrowLeft", "ArrowRight", "ArrowDown"];
const pixelsByPath = new Map(); // the whole pictures of the present run

// Unpacks what `_write_pixels` in site.py has written. `levels` holds one channel after another, row by row.
async function loadPixels(path) {
  const { shape, differences } = await loadData(path);
  const packed = Uint8Array.from(atob(differences), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const levels = new Uint8Array(await new Response(stream).arrayBuffer());
  for (let index = 1; index < levels.length; index++) levels[index] += levels[index - 1];
  const [channels, height, width] = shape;
  return { levels, channels, height, width };
}

// This stands in for jsPsych's preload plugin, which knows only images, sound and video.
class PreloadPixels {
  static info = {
    name: "preload-pixels",
    version: "1.0.0",
    parameters: { paths: { type: jsPsychModule.ParameterType.STRING, array: true } },
    data: {},
  };

  async trial(display, { paths }) {
    for (const path of pixelsByPath.keys()) {
      if (!paths.includes(path)) pixelsByPath.delete(path);
    }
    const progress = element("progress", { max: paths.length, value: pixelsByPath.size });
    display.append(element("p", {}, LOADING_TEXT), progress);

    async function load(path) {
      pixelsByPath.set(path, await loadPixels(path));
      progress.value = pixelsByPath.size;
    }
    const lacking = paths.filter((path) => !pixelsByPath.has(path));
    const outcomes = await Promise.allSettled(lacking.map(load));
    return { success: outcomes.every((outcome) => outcome.status === "fulfilled") };
  }
}

// Finds the gray level that gives this light, by bisection.
function nearestLevel(light) {
  let low = 0;
  let high = 255;
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (light > settings.light_between_levels[middle]) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A disc of ones that fills the square, and falls to zero along a raised cosine at its edge.
function windowAt(x, y, side) {
  const center = (side - 1) / 2;
  const distanceFromEdge = side / 2 - Math.hypot(x - center, y - center);
  const share = Math.min(1, Math.max(0, distanceFromEdge / settings.edge_px));
  return 0.5 - 0.5 * Math.cos(Math.PI * share);
}

// The fade into the background is done in light.
function fadedLevel(level, contrast) {
  if (contrast === 1) return level;
  const backgroundLight = settings.light_of_levels[settings.background];
  return nearestLevel(backgroundLight + contrast * (settings.light_of_levels[level] - backgroundLight));
}

function cutPatch(path, [top, left], side) {
  const { levels, channels, height, width } = pixelsByPath.get(path);
  const rgba = new ImageData(side, side);
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const contrast = windowAt(x, y, side);
      const pixel = 4 * (y * side + x);
      for (let channel = 0; channel < 3; channel++) {
        const plane = channels === 1 ? 0 : channel;
        const level = levels[(plane * height + top + y) * width + left + x];
        rgba.data[pixel + channel] = fadedLevel(level, contrast);
      }
      rgba.data[pixel + 3] = 255;
    }
  }
  const patch = element("canvas", { width: side, height: side });
  patch.getContext("2d").putImageData(rgba, 0, 0);
  return patch;
}

const task = {
  hasFixation: true,
  shufflesTrials: false,
  illustration: '<div id="keys" aria-hidden="true"><span>←</span><span>→</span><span>↓</span></div>',
  preload: (paths) => ({ type: PreloadPixels, paths }),

  layout(trial, geometry, view) {
    const gap = geometry.pixels(settings.gap_degrees);
    let side = trial.size[0];
    if (settings.degrees) side = Math.round(geometry.pixels(settings.gap_degrees + settings.degrees) - gap);
    // Very large patches move outward, or their squares would overlap. The data record the gap that results.
    const radius = Math.max(gap + side / 2, (2 * side) / 3);
    const spot = { x: Math.round(view.width / 2), y: Math.round(view.height / 2) };
    const corners = ANGLES.map((angle) => ({
      left: Math.round(spot.x + radius * Math.cos(radians(angle)) - side / 2),
      top: Math.round(spot.y - radius * Math.sin(radians(angle)) - side / 2),
    }));
    const isInView = ({ left, top }) => left >= 0 && top >= 0 && left + side <= view.width && top + side <= view.height;
    return { side, radius, spot, corners, fits: corners.every(isInView) };
  },

  async show(stage, trial, context) {
    const { side, radius, spot, corners } = this.layout(trial, stage.geometry, stage);
    stage.draw([], spot);
    if (context.isPractice) stage.remindOfKeys();

    // The patches are prepared during the pause, so that this takes no time of its own.
    const pauseBegan = await stage.nextFrame();
    const patches = corners.map((corner, position) => {
      const patch = cutPatch(trial.images[position], trial.corners[position], trial.size[0]);
      return { ...corner, picture: resized(patch, { width: side, height: side }) };
    });

    const onset = await stage.frameAt(pauseBegan + context.pauseMs);
    const key = stage.recordLastKey(KEYS);
    stage.draw(patches, spot);
    stage.markAsOpenForAnswers(trial);
    const offset = await stage.frameAt(onset + context.durationMs);
    stage.draw([], spot);
    try {
      await stage.frameAt(offset + settings.response_ms);
    } catch (error) {
      // Once the patches have been seen in full and an answer is given, an interruption no longer spoils the trial.
      if (!key.response) throw error;
    }

    const nearEdge = stage.geometry.degrees(radius - side / 2);
    const farEdge = stage.geometry.degrees(radius + side / 2);
    return {
      response: key.response,
      rt: key.response ? Math.round(key.time - onset) : null,
      duration_ms: context.durationMs,
      shown_ms: Math.round(offset - onset),
      shown_px: side,
      shown_degrees: rounded(farEdge - nearEdge, 3),
      shown_gap_degrees: rounded(nearEdge, 3),
    };
  },
};
