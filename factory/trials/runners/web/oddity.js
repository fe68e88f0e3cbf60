// Loads pictures, and makes of them canvases that can be drawn at once.
let pixelsByPath = new Map(); // for oddity: the whole pictures of the present run

async function loadPixels(path) {
  const { shape, differences } = await loadData(path);
  const packed = Uint8Array.from(atob(differences), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const levels = new Uint8Array(await new Response(stream).arrayBuffer());
  for (let at = 1; at < levels.length; at++) levels[at] += levels[at - 1];
  const [channels, height, width] = shape;
  return { levels, channels, height, width };
}

// Like jsPsych's preload plugin, which knows only images, sound and video.
class PreloadPixels {
  static info = { name: "preload-pixels", version: "1.0.0", parameters: { images: { type: jsPsychModule.ParameterType.STRING, array: true } }, data: {} };

  async trial(display, { images }) {
    pixelsByPath = new Map([...pixelsByPath].filter(([path]) => images.includes(path)));
    const progress = element("progress", { max: images.length, value: pixelsByPath.size });
    display.append(element("p", {}, "Loading the pictures…"), progress);
    const loads = images.filter((path) => !pixelsByPath.has(path)).map(async (path) => {
      pixelsByPath.set(path, await loadPixels(path));
      progress.value = pixelsByPath.size;
    });
    const outcomes = await Promise.allSettled(loads);
    return { success: outcomes.every((outcome) => outcome.status === "fulfilled") };
  }
}

function preloading(trials) {
  const images = [...new Set(trials.flatMap((trial) => trial.images))];
  if (settings.task === "oddity") return { type: PreloadPixels, images };
  const message = paragraphs(["Loading the pictures…"]);
  return { type: jsPsychPreload, images, message, continue_after_error: true, max_load_time: 120_000 };
}

function nearestLevel(light) {
  let [low, high] = [0, 255];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (light > settings.light_between_levels[middle]) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A square crop whose contrast falls to zero over a circular cosine edge.
function cutPatch(path, [top, left], side) {
  const { levels, channels, height, width } = pixelsByPath.get(path);
  const surround = settings.light_of_levels[settings.background];
  const patch = new ImageData(side, side);
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const depth = side / 2 - Math.hypot(x - (side - 1) / 2, y - (side - 1) / 2);
      const contrast = 0.5 - 0.5 * Math.cos(Math.PI * Math.min(1, Math.max(0, depth / settings.edge_px)));
      const at = 4 * (y * side + x);
      for (let channel = 0; channel < 3; channel++) {
        const level = levels[((channel % channels) * height + top + y) * width + left + x];
        const light = surround + contrast * (settings.light_of_levels[level] - surround);
        patch.data[at + channel] = contrast === 1 ? level : nearestLevel(light);
      }
      patch.data[at + 3] = 255;
    }
  }
  const made = element("canvas", { width: side, height: side });
  made.getContext("2d").putImageData(patch, 0, 0);
  return made;
}

// At the picture's own size, this copies its pixels unchanged.
function atSize(picture, width, height) {
  const made = element("canvas", { width, height });
  const context = made.getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, 0, 0, width, height);
  return made;
}

async function wholePicture(path, width, height) {
  const image = element("img", { src: path });
  await image.decode();
  return atSize(image, width, height);
}
