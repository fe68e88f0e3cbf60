// The three tasks. `layout` says where a trial's pictures go in a window, and whether they fit. `show` does the
// trial, and returns its columns of data. Its `timing` has the run's duration, the pause, and whether it is practice.
const FORM_CSS_PX = 68; // the height of the box for a name, with the line under it

function wholeSize(trial, geometry) {
  const [width, height] = trial.size;
  if (!settings.degrees) return { width, height };
  const shown = Math.round(2 * geometry.pixels(settings.degrees / 2));
  return { width: shown, height: Math.round((shown * height) / width) };
}

function wholeColumns({ width }, geometry) {
  return { shown_px: width, shown_degrees: rounded(2 * geometry.degrees(width / 2), 3) };
}

const oddity = {
  layout(trial, geometry, window) {
    const near = geometry.pixels(settings.gap_degrees);
    const side = settings.degrees ? Math.round(geometry.pixels(settings.gap_degrees + settings.degrees) - near) : trial.size[0];
    // Very large patches move outward, or their squares would overlap. The data have the gap that results.
    const radius = Math.max(near + side / 2, (2 * side) / 3);
    const spot = { x: Math.round(window.width / 2), y: Math.round(window.height / 2) };
    const corners = [150, 30, 270].map((angle) => ({
      left: Math.round(spot.x + radius * Math.cos((angle * Math.PI) / 180) - side / 2),
      top: Math.round(spot.y - radius * Math.sin((angle * Math.PI) / 180) - side / 2),
    }));
    const fits = corners.every(({ left, top }) => left >= 0 && top >= 0 && left + side <= window.width && top + side <= window.height);
    return { side, radius, spot, corners, fits };
  },

  async show(stage, trial, timing) {
    const { side, radius, spot, corners } = this.layout(trial, stage.geometry, stage);
    stage.draw([], spot);
    if (timing.isPractice) stage.remindOfKeys();
    const began = await stage.nextFrame();
    const patches = corners.map((corner, position) => {
      const patch = cutPatch(trial.images[position], trial.corners[position], trial.size[0]);
      return { ...corner, picture: atSize(patch, side, side) };
    });

    const onset = await stage.frameAt(began + timing.pauseMs);
    let last = null;
    stage.onKey(["ArrowLeft", "ArrowRight", "ArrowDown"], (press) => (last = press));
    stage.draw(patches, spot);
    canvas.dataset.trial = trial.trial;
    const offset = await stage.frameAt(onset + timing.durationMs);
    stage.draw([], spot);
    try {
      await stage.frameAt(offset + settings.response_ms);
    } catch (error) {
      if (!last) throw error; // with the patches seen in full and an answer given, the trial stands
    }

    const [near, far] = [radius - side / 2, radius + side / 2].map((pixels) => stage.geometry.degrees(pixels));
    return {
      response: last?.response,
      rt: last && Math.round(last.time - onset),
      duration_ms: timing.durationMs,
      shown_ms: Math.round(offset - onset),
      shown_px: side,
      shown_degrees: rounded(far - near, 3),
      shown_gap_degrees: rounded(near, 3),
    };
  },
};

const abx = {
  // The picture and its fixation point, which may lie outside it, are centered together.
  layout(trial, geometry, window) {
    const size = wholeSize(trial, geometry);
    const place = (length, share, room) => {
      const first = Math.min(0, share * length);
      const extent = Math.max(length, share * length) - first;
      const start = Math.round((room - extent) / 2 - first);
      return { start, spot: start + share * length, fits: extent <= room };
    };
    const across = place(size.width, trial.fixation[0], window.width);
    const down = place(size.height, trial.fixation[1], window.height);
    return { ...size, left: across.start, top: down.start, spot: { x: across.spot, y: down.spot }, fits: across.fits && down.fits };
  },

  async show(stage, trial, timing) {
    const layout = this.layout(trial, stage.geometry, stage);
    const { width, height, left, top, spot } = layout;
    stage.draw([], spot);
    const began = await stage.nextFrame();
    const pictures = await stage.until(Promise.all(trial.images.map((path) => wholePicture(path, width, height))));

    let last = null;
    let onset;
    let next = began + timing.pauseMs;
    const shownMs = [];
    for (const [index, picture] of pictures.entries()) {
      onset = await stage.frameAt(next);
      if (index === 2) {
        stage.onKey(["ArrowLeft", "ArrowRight"], (press) => (last = press));
        canvas.dataset.trial = trial.trial;
      }
      stage.draw([{ picture, left, top }], spot);
      const offset = await stage.frameAt(onset + timing.durationMs);
      stage.draw([], spot);
      shownMs.push(Math.round(offset - onset));
      next = offset + (settings.blanks_ms[index] ?? 0);
    }

    const remindAt = next + (timing.isPractice ? 0 : 2000);
    while (!last) {
      if ((await stage.nextFrame()) > remindAt) stage.remindOfKeys();
    }
    return {
      response: last.response,
      rt: Math.round(last.time - onset),
      duration_ms: timing.durationMs,
      shown_ms: shownMs[2],
      shown_a_ms: shownMs[0],
      shown_b_ms: shownMs[1],
      ...wholeColumns(layout, stage.geometry),
    };
  },
};

const naming = {
  draft: "", // what was typed before an interruption

  layout(trial, geometry, window) {
    const size = wholeSize(trial, geometry);
    const left = Math.round((window.width - size.width) / 2);
    const top = Math.round((window.height - size.height - FORM_CSS_PX * devicePixelRatio) / 2);
    return { ...size, left, top, fits: left >= 0 && top >= 0 };
  },

  async show(stage, trial, timing) {
    const layout = this.layout(trial, stage.geometry, stage);
    const { width, height, left, top } = layout;
    stage.draw([]);
    const began = await stage.nextFrame();
    const picture = await stage.until(wholePicture(trial.images[0], width, height));

    const box = element("input", { id: "answer", autocomplete: "off", spellcheck: false, maxLength: 200, ariaLabel: "What is it?", value: this.draft });
    const form = element("form", { id: "naming" }, box, `Picture ${timing.count}. ${settings.keys}`);
    form.style.top = `${(top + height) / stage.zoom}px`;
    stage.listen(box, "input", () => (this.draft = box.value));
    // Neither a click beside the box nor the Tab key may take the keyboard away from it.
    stage.listen(window, "mousedown", (event) => event.target !== box && event.preventDefault());
    stage.listen(box, "keydown", (event) => event.key === "Tab" && event.preventDefault());
    const answered = new Promise((resolve) => {
      stage.listen(form, "submit", (event) => {
        event.preventDefault();
        if (box.value.trim()) resolve(event.timeStamp);
      });
    });

    const onset = await stage.frameAt(began + timing.pauseMs);
    stage.draw([{ picture, left, top }]);
    canvas.dataset.trial = trial.trial;
    stage.display.append(form);
    box.focus();
    const time = await stage.until(answered);
    this.draft = "";
    const { id, image_sha256 } = trial;
    return { id, image_sha256, answer: box.value, rt: Math.round(time - onset), ...wholeColumns(layout, stage.geometry) };
  },
};

const task = { oddity, abx, naming }[settings.task];

// The task as a jsPsych plugin. An interrupted trial has no `columns`.
class TaskPlugin {
  static info = { name: settings.task, version: "2.0.0", parameters: { given: { type: jsPsychModule.ParameterType.FUNCTION } }, data: {} };

  async trial(display, { given }) {
    const { trial, timing, geometry, frameHz } = given();
    const stage = new Stage(display, geometry, frameHz);
    try {
      return { columns: await task.show(stage, trial, timing), zoom: stage.zoom };
    } catch (error) {
      if (error instanceof Interrupted) return {};
      throw error;
    } finally {
      stage.close();
    }
  }
}
