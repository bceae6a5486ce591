// Runs before each page's own scripts, and records what cannot be read from the DOM afterwards.
(() => {
  const POINTER_EVENTS = new Set(["click", "dblclick", "mousedown", "mouseup", "pointerdown", "pointerup"]);
  const SHORT_TIMER_MS = 500;
  const MAX_TIMER_CHAIN = 2;
  const MAX_WAIT_MS = 1000;
  const { setTimeout, clearTimeout, requestAnimationFrame } = window;
  const state = { listening: new WeakSet(), shadows: new WeakMap() };
  const timers = new Set();
  let chain = 0;
  let clickedDownload = false;

  const wrap = (owner, name, wrapper) => {
    owner[name] = new Proxy(owner[name], { apply: (original, self, args) => wrapper(original, self, args) });
  };
  addEventListener("click", (event) => {
    if (event.target.closest?.("a[download]")) clickedDownload = true;
  }, true);
  wrap(EventTarget.prototype, "addEventListener", (original, self, args) => {
    if (self instanceof Element && POINTER_EVENTS.has(args[0])) state.listening.add(self);
    return original.apply(self, args);
  });
  wrap(Element.prototype, "attachShadow", (original, self, args) => {
    const root = original.apply(self, args);
    state.shadows.set(self, root);
    return root;
  });
  // A debounce is worth waiting for. A timer that keeps setting the next one is not.
  window.setTimeout = (handler, delay = 0, ...args) => {
    if (typeof handler !== "function") return setTimeout(handler, delay, ...args);
    const link = chain + 1;
    const id = setTimeout(() => {
      timers.delete(id);
      chain = link;
      try {
        handler.apply(window, args);
      } finally {
        chain = 0;
      }
    }, delay);
    if (delay <= SHORT_TIMER_MS && link <= MAX_TIMER_CHAIN) timers.add(id);
    return id;
  };
  window.clearTimeout = (id) => {
    timers.delete(id);
    clearTimeout(id);
  };

  const nextFrame = () => new Promise((resolve) => {
    requestAnimationFrame(resolve);
    setTimeout(resolve, 50);
  });
  const isAnimating = () => document.getAnimations().some(
    (each) => each.playState === "running" && each.effect.getComputedTiming().endTime <= MAX_WAIT_MS);

  state.waitUntilIdle = async () => {
    let idleFrames = 0;
    const observer = new MutationObserver(() => (idleFrames = 0));
    const began = performance.now();
    observer.observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
    while (idleFrames < 2 && performance.now() - began < MAX_WAIT_MS) {
      const isBusy = timers.size || isAnimating() || document.readyState === "loading";
      idleFrames = isBusy ? 0 : idleFrames + 1;
      await nextFrame();
    }
    observer.disconnect();
    const outcome = clickedDownload ? "download" : "idle";
    clickedDownload = false;
    return outcome;
  };
  state.childrenOf = (node) => {
    const assigned = node.assignedNodes?.();
    return assigned?.length ? assigned : [...(node.shadowRoot ?? state.shadows.get(node) ?? node).childNodes];
  };
  Object.defineProperty(window, Symbol.for("codeact"), { value: state });
})();
