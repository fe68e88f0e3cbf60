// The full screen on which trials are drawn. All lengths here are device pixels, so zooming changes none of them.
const SPOT_DEGREES = 0.6;
const canvas = element("canvas", { id: "stage" });

class Interrupted extends Error {}

function windowSize() {
  return { width: Math.round(innerWidth * devicePixelRatio), height: Math.round(innerHeight * devicePixelRatio) };
}

// Says whether the page is still on a screen that was measured earlier, as far as its width can tell.
function isOnScreen(screen) {
  if (!screen) return false;
  // innerWidth is a whole number of CSS pixels, so the same screen measures a little differently at each zoom.
  const tolerance = 2 * Math.ceil(devicePixelRatio) + 4;
  return Math.abs(windowSize().width - screen.width) <= tolerance;
}

function isInFullView() {
  const isPinched = Math.abs(visualViewport.scale - 1) > 0.001;
  return Boolean(document.fullscreenElement) && document.hasFocus() && !document.hidden && !isPinched;
}

const radians = (degrees) => (degrees * Math.PI) / 180;

// Converts between pixels and degrees, both measured from the point in front of the eyes.
class Geometry {
  constructor(screen) {
    this.viewingDistance = screen.pixelsPerCm * settings.distance_cm;
  }

  pixels(degrees) {
    return this.viewingDistance * Math.tan(radians(degrees));
  }

  degrees(pixels) {
    return (Math.atan(pixels / this.viewingDistance) * 180) / Math.PI;
  }
}

// A stage lasts for one trial. Whatever waits on it throws `Interrupted` once the observer's view may have changed.
class Stage {
  constructor(display, geometry, frameHz) {
    const { width, height } = windowSize();
    this.width = width;
    this.height = height;
    this.zoom = devicePixelRatio;
    this.display = display;
    this.geometry = geometry;
    // A busy computer measures too low a rate, and hardly any screen is slower than 60 Hz.
    this.frameMs = Math.min(1000 / frameHz, 17);

    // Setting a canvas's size clears it, even if the size stays the same.
    if (canvas.width !== this.width) canvas.width = this.width;
    if (canvas.height !== this.height) canvas.height = this.height;
    canvas.style.width = `${this.width / this.zoom}px`;
    canvas.style.height = `${this.height / this.zoom}px`;
    this.context2d = canvas.getContext("2d");
    display.append(canvas);

    this.closing = new AbortController();
    this.interruption = new Promise((_, reject) => {
      const interrupt = () => reject(new Interrupted());
      this.listen(window, "blur", interrupt);
      this.listen(document, "visibilitychange", interrupt);
      this.listen(document, "fullscreenchange", interrupt);
      this.listen(visualViewport, "resize", () => {
        if (this.hasChanged()) interrupt();
      });
    });
    this.interruption.catch(() => {}); // an interruption may come while nothing waits for it
  }

  hasChanged() {
    const { width, height } = windowSize();
    return width !== this.width || height !== this.height || devicePixelRatio !== this.zoom || !isInFullView();
  }

  // Adds a listener until the trial ends.
  listen(target, type, listener) {
    target.addEventListener(type, listener, { signal: this.closing.signal });
  }

  // This lets a simulated observer, as in the tests, see which trial is to be answered.
  markAsOpenForAnswers(trial) {
    canvas.dataset.trial = trial.trial;
  }

  close() {
    this.closing.abort();
    delete canvas.dataset.trial;
  }

  unlessInterrupted(promise) {
    return Promise.race([this.interruption, promise]);
  }

  async nextFrame() {
    const time = await this.unlessInterrupted(new Promise(requestAnimationFrame));
    if (this.hasChanged()) throw new Interrupted();
    return time;
  }

  // Returns the time of the frame that is nearest to `time`. What is drawn next appears in that frame.
  async frameAt(time) {
    let now;
    do {
      now = await this.nextFrame();
    } while (now < time - this.frameMs / 2);
    return now;
  }

  // Each item has a `picture`, with its `left` and `top`. `spot` is the fixation point, if there is one.
  draw(items, spot) {
    this.context2d.clearRect(0, 0, this.width, this.height);
    for (const { picture, left, top } of items) this.context2d.drawImage(picture, left, top);
    if (spot) this.drawSpot(spot);
  }

  // The bull's eye and cross hair of Thaler et al. (2013).
  drawSpot({ x, y }) {
    const { context2d } = this;
    const radius = this.geometry.pixels(SPOT_DEGREES / 2);
    const gray = document.body.style.background;
    const disc = (size, color) => {
      context2d.fillStyle = color;
      context2d.beginPath();
      context2d.arc(x, y, size, 0, 2 * Math.PI);
      context2d.fill();
    };
    disc(1.15 * radius, gray); // this rim makes it stand out on any picture
    disc(radius, settings.ink);
    context2d.fillStyle = gray;
    context2d.fillRect(x - radius, y - radius / 3, 2 * radius, (2 * radius) / 3);
    context2d.fillRect(x - radius / 3, y - radius, (2 * radius) / 3, 2 * radius);
    disc(radius / 3, settings.ink);
  }

  remindOfKeys() {
    if (!document.getElementById("reminder")) this.display.append(element("p", { id: "reminder" }, settings.keys));
  }

  // Returns an object that from now on has the `response` and the `time` of the last of `keys` to be pressed. The
  // first of the keys is response 1.
  recordLastKey(keys) {
    const last = { response: null, time: null };
    const since = performance.now();
    this.listen(window, "keydown", (event) => {
      if (!keys.includes(event.key) || event.repeat || event.timeStamp < since) return;
      event.preventDefault();
      last.response = 1 + keys.indexOf(event.key);
      last.time = event.timeStamp;
    });
    return last;
  }
}
