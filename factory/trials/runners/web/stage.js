// The full screen on which trials are drawn. All lengths here are device pixels, so zooming changes none of them.
const SPOT_DEGREES = 0.6;
const canvas = element("canvas", { id: "stage" });

class Interrupted extends Error {}

function windowSize() {
  return { width: Math.round(innerWidth * devicePixelRatio), height: Math.round(innerHeight * devicePixelRatio) };
}

// innerWidth is a whole number of CSS pixels, so the same screen measures a little differently at each zoom.
function isMeasured(screen) {
  return Boolean(screen) && Math.abs(windowSize().width - screen.width) <= 2 * Math.ceil(devicePixelRatio) + 4;
}

function hasAttention() {
  const isPinched = Math.abs(visualViewport.scale - 1) > 0.001;
  return Boolean(document.fullscreenElement) && document.hasFocus() && !document.hidden && !isPinched;
}

// Converts between pixels and degrees, both measured from the point in front of the eyes.
class Geometry {
  constructor(screen) {
    this.distance = screen.pixelsPerCm * settings.distance_cm;
  }

  pixels(degrees) {
    return this.distance * Math.tan((degrees * Math.PI) / 180);
  }

  degrees(pixels) {
    return (Math.atan(pixels / this.distance) * 180) / Math.PI;
  }
}

// It lasts for one trial. Whatever waits on it throws `Interrupted` once the observer's view may have changed.
class Stage {
  constructor(display, geometry, frameHz) {
    Object.assign(this, windowSize(), { display, geometry, zoom: devicePixelRatio });
    // A busy computer measures too low a rate, and hardly any screen is slower than 60 Hz.
    this.frameMs = Math.min(1000 / frameHz, 17);
    if (canvas.width !== this.width) canvas.width = this.width;
    if (canvas.height !== this.height) canvas.height = this.height;
    canvas.style.width = `${this.width / this.zoom}px`;
    canvas.style.height = `${this.height / this.zoom}px`;
    this.context = canvas.getContext("2d");
    display.append(canvas);

    this.closing = new AbortController();
    this.interruption = new Promise((_, reject) => (this.interrupt = () => reject(new Interrupted())));
    this.interruption.catch(() => {}); // it may come while nothing waits
    this.listen(window, "blur", this.interrupt);
    this.listen(document, "visibilitychange", this.interrupt);
    this.listen(document, "fullscreenchange", this.interrupt);
    this.listen(visualViewport, "resize", () => this.hasChanged() && this.interrupt());
  }

  hasChanged() {
    const { width, height } = windowSize();
    return width !== this.width || height !== this.height || devicePixelRatio !== this.zoom || !hasAttention();
  }

  listen(target, type, listener) {
    target.addEventListener(type, listener, { signal: this.closing.signal });
  }

  close() {
    this.closing.abort();
    delete canvas.dataset.trial;
  }

  until(promise) {
    return Promise.race([this.interruption, promise]);
  }

  async nextFrame() {
    const time = await this.until(new Promise(requestAnimationFrame));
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

  // `items` are canvases with a left and a top. `spot` is the fixation point, if there is one.
  draw(items, spot) {
    this.context.clearRect(0, 0, this.width, this.height);
    for (const { picture, left, top } of items) this.context.drawImage(picture, left, top);
    if (spot) this.drawSpot(spot);
  }

  // The bull's eye and cross hair of Thaler et al. (2013).
  drawSpot({ x, y }) {
    const { context } = this;
    const radius = this.geometry.pixels(SPOT_DEGREES / 2);
    const gray = document.body.style.background;
    const disc = (size, color) => {
      context.fillStyle = color;
      context.beginPath();
      context.arc(x, y, size, 0, 2 * Math.PI);
      context.fill();
    };
    disc(1.15 * radius, gray); // so that it stands out on any picture
    disc(radius, settings.ink);
    context.fillStyle = gray;
    context.fillRect(x - radius, y - radius / 3, 2 * radius, (2 * radius) / 3);
    context.fillRect(x - radius / 3, y - radius, (2 * radius) / 3, 2 * radius);
    disc(radius / 3, settings.ink);
  }

  remindOfKeys() {
    if (!document.getElementById("reminder")) this.display.append(element("p", { id: "reminder" }, settings.keys));
  }

  // From now on, calls back with the key's place among `keys`, from 1, and the time of each press.
  onKey(keys, callback) {
    const since = performance.now();
    this.listen(window, "keydown", (event) => {
      if (!keys.includes(event.key) || event.repeat || event.timeStamp < since) return;
      event.preventDefault();
      callback({ response: 1 + keys.indexOf(event.key), time: event.timeStamp });
    });
  }
}
