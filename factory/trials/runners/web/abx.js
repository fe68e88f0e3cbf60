// One trial of the ABX task: three whole pictures in turn. See trial.js for what a task defines.
const KEYS = ["ArrowLeft", "ArrowRight"];
const REMINDER_AFTER_MS = 2000; // without an answer; in practice the reminder of the keys comes at once

// Lays out one axis. The fixation point may lie outside the picture, so the two are centered together.
function centered(pictureLength, fixationShare, viewLength) {
  const fixation = fixationShare * pictureLength;
  const low = Math.min(0, fixation);
  const extent = Math.max(pictureLength, fixation) - low;
  const start = Math.round((viewLength - extent) / 2 - low);
  return { start, fixation: start + fixation, fits: extent <= viewLength };
}

const task = {
  hasFixation: true,
  shufflesTrials: false,
  preload: preloadImages,

  layout(trial, geometry, view) {
    const size = shownSize(trial, geometry);
    const [fixationX, fixationY] = trial.fixation;
    const horizontal = centered(size.width, fixationX, view.width);
    const vertical = centered(size.height, fixationY, view.height);
    return {
      size,
      corner: { left: horizontal.start, top: vertical.start },
      spot: { x: horizontal.fixation, y: vertical.fixation },
      fits: horizontal.fits && vertical.fits,
    };
  },

  async show(stage, trial, context) {
    const { size, corner, spot } = this.layout(trial, stage.geometry, stage);
    stage.draw([], spot);
    const pauseBegan = await stage.nextFrame();
    const loading = trial.images.map((path) => loadPicture(path, size));
    const [pictureA, pictureB, pictureX] = await stage.unlessInterrupted(Promise.all(loading));

    async function flash(picture, time, atOnset = () => {}) {
      const onset = await stage.frameAt(time);
      atOnset();
      stage.draw([{ picture, ...corner }], spot);
      const offset = await stage.frameAt(onset + context.durationMs);
      stage.draw([], spot);
      return { onset, offset, shownMs: Math.round(offset - onset) };
    }

    const [blankAfterA, blankAfterB] = settings.blanks_ms;
    const a = await flash(pictureA, pauseBegan + context.pauseMs);
    const b = await flash(pictureB, a.offset + blankAfterA);
    let key;
    const x = await flash(pictureX, b.offset + blankAfterB, () => {
      key = stage.recordLastKey(KEYS);
      stage.markAsOpenForAnswers(trial);
    });

    const remindAt = context.isPractice ? x.offset : x.offset + REMINDER_AFTER_MS;
    while (!key.response) {
      const now = await stage.nextFrame();
      if (now > remindAt) stage.remindOfKeys();
    }
    return {
      response: key.response,
      rt: Math.round(key.time - x.onset),
      duration_ms: context.durationMs,
      shown_ms: x.shownMs,
      shown_a_ms: a.shownMs,
      shown_b_ms: b.shownMs,
      ...sizeColumns(size, stage.geometry),
    };
  },
};
