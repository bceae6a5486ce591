// Reads one frame's accessibility tree. Returns the next free id, and for each line [depth, id, text, isInView, isFrame].
(nextId) => {
  window[Symbol.for("codeact")] ??= { listening: new Set(), childrenOf: (node) => [...node.childNodes] };
  const state = window[Symbol.for("codeact")];
  state.ids ??= new WeakMap();
  state.elements ??= new Map();
  const { ids, elements } = state;
  const MAX_NAME = 120;
  const MAX_TEXT = 2000;
  const MAX_OPTIONS = 60;
  const MAX_DEPTH = 400;
  const ROLES = {
    button: "button", summary: "button", textarea: "textbox", img: "img", canvas: "canvas", video: "video",
    iframe: "iframe", frame: "iframe", table: "table", tr: "row", dialog: "dialog", form: "form", nav: "navigation",
    progress: "progressbar", h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading", h6: "heading",
  };
  const INPUT_ROLES = {
    checkbox: "checkbox", radio: "radio", range: "slider", number: "spinbutton", file: "file",
    button: "button", submit: "button", reset: "button", image: "button",
  };
  const SKIPPED = new Set(["script", "style", "head", "noscript", "template", "title", "defs"]);
  const PLAIN_ROLES = new Set(["none", "presentation", "generic", "listitem", "cell", "rowgroup"]);
  const GROUPS = new Set(["table", "form", "navigation", "dialog", "tabpanel", "tablist", "menu", "group", "list"]);
  const OMITTED_WHEN_EMPTY = new Set(["row", "status", "alert", "log"]);
  const LEAF_TAGS = new Set(["input", "textarea", "select", "img", "iframe", "frame", "canvas", "video", "progress"]);

  const tidy = (text, maxLength) => {
    const short = (text ?? "").replace(/\s+/g, " ").trim();
    return short.length > maxLength ? `${short.slice(0, maxLength)}…` : short;
  };
  const quoted = (text) => `'${text.replaceAll("\n", "\\n")}'`;

  function roleOf(element, style, parentStyle) {
    const tag = element.localName;
    const stated = element.getAttribute("role")?.split(" ")[0];
    if (stated && !PLAIN_ROLES.has(stated)) return stated;
    if (tag === "input") return INPUT_ROLES[element.type] ?? "textbox";
    if (tag === "select") return element.multiple || element.size > 1 ? "listbox" : "combobox";
    if (tag === "a" && element.hasAttribute("href")) return "link";
    if (element.isContentEditable && !element.parentElement?.isContentEditable) return "textbox";
    if (ROLES[tag]) return ROLES[tag];
    if (tag === "body" || tag === "html") return null;
    const listens = state.listening.has(element) || element.onclick || element.onmousedown || element.tabIndex >= 0;
    const points = /pointer|move|grab/.test(style.cursor) && style.cursor !== parentStyle?.cursor;
    if (element.draggable) return "draggable";
    return listens || points ? "clickable" : null;
  }

  function labelOf(element) {
    const root = element.getRootNode();
    const named = element.getAttribute("aria-labelledby")?.split(" ") ?? [];
    const labels = [...named.map((id) => root.getElementById(id)), ...(element.labels ?? [])];
    const ownText = (label) => [...(label?.childNodes ?? [])].filter((n) => !n.contains(element)).map((n) => n.textContent);
    const caption = INPUT_ROLES[element.type] === "button" && element.localName === "input" && (element.value || element.type);
    return tidy(element.getAttribute("aria-label") || labels.flatMap(ownText).join(" ") || caption || element.alt, MAX_NAME);
  }

  function statesOf(element, role) {
    const states = [];
    const tag = element.localName;
    const aria = (name) => element.getAttribute(`aria-${name}`);
    if (tag === "input" && role === "textbox" && element.type !== "text") states.push(`type=${element.type}`);
    if (tag === "select") {
      const options = [...element.options].map((each) => quoted(tidy(each.label, MAX_NAME)) + (each.selected ? " selected" : ""));
      states.push(`options=[${options.slice(0, MAX_OPTIONS).join(", ")}${options.length > MAX_OPTIONS ? ", …" : ""}]`);
    } else if (["input", "textarea", "progress"].includes(tag) && !["checkbox", "radio", "button"].includes(role)) {
      const value = element.type === "password" ? "*".repeat(element.value.length) : String(element.value);
      if (value) states.push(`value=${quoted(value.slice(0, MAX_TEXT))}`);
    }
    if (aria("valuenow")) states.push(`value=${aria("valuenow")}`);
    if (role === "slider" && element.max) states.push(`min=${element.min || 0} max=${element.max}`);
    for (const flag of ["checked", "disabled", "selected", "pressed", "readOnly"]) {
      if (element[flag] === true || aria(flag.toLowerCase()) === "true") states.push(flag.toLowerCase());
    }
    if (role === "checkbox" && !states.includes("checked")) states.push("unchecked");
    const expanded = tag === "summary" ? String(element.parentElement?.open) : aria("expanded");
    if (expanded) states.push(expanded === "true" ? "expanded" : "collapsed");
    if (element.getRootNode().activeElement === element) states.push("focused");
    return states;
  }

  // An icon or a colour swatch has no name, so its id, classes and colour must identify it.
  function hintsOf(element, style) {
    const colour = element instanceof SVGElement ? style.fill : style.backgroundColor;
    const names = tidy(`${element.id} ${element.getAttribute("class") ?? ""}`, 50) || element.localName;
    const isPlain = LEAF_TAGS.has(element.localName) || colour === "rgba(0, 0, 0, 0)";
    return [`(${names})`, ...(isPlain ? [] : [colour.replaceAll(" ", "")])];
  }

  // Runs of inline text become one line; null stands for a break between runs.
  function merged(items, parent) {
    const nodes = [];
    let text = "";
    for (const item of [...items, null]) {
      if (typeof item === "string") {
        text += item;
        continue;
      }
      if (text.trim()) nodes.push({ element: parent, role: "text", name: tidy(text, MAX_TEXT), children: [] });
      text = "";
      if (item) nodes.push(item);
    }
    return nodes;
  }

  function visit(node, parentStyle, depth) {
    if (node.nodeType === Node.TEXT_NODE) return parentStyle.visibility === "visible" ? [node.data] : [];
    if (node.nodeType !== Node.ELEMENT_NODE || SKIPPED.has(node.localName) || depth > MAX_DEPTH) return [];
    const style = getComputedStyle(node);
    const tag = node.localName;
    if (tag === "br") return [null];
    if (style.display !== "contents" && !node.checkVisibility() && node.type !== "file") return [];
    const role = style.visibility === "visible" ? roleOf(node, style, parentStyle) : null;
    const isCollapsed = tag === "details" && !node.open;
    const inside = LEAF_TAGS.has(tag) ? [] : state.childrenOf(node).filter((child) => !isCollapsed || child.localName === "summary");
    const items = inside.flatMap((child) => visit(child, style, depth + 1));
    if (tag === "label" && node.control?.checkVisibility()) return items.filter((item) => item?.role && item.role !== "text");
    if (!role && tag === "li" && items.filter((item) => item?.role).length > 1) {
      return [{ element: node, role: "listitem", name: "", children: merged(items, node) }];
    }
    if (!role) return ["inline", "contents"].includes(style.display) && tag !== "text" ? items : [null, ...merged(items, node), null];

    let children = merged(items, node);
    let name = labelOf(node);
    const isOnlyText = children.every((child) => child.role === "text" || child.role === "img");
    const text = children.map((child) => child.name).filter(Boolean).join(role === "row" ? " | " : " ");
    const isContainer = GROUPS.has(role) || (role === "clickable" && children.length > 3);
    if (isOnlyText && !isContainer && (!name || name === text || !text) && text.length <= MAX_TEXT) {
      name ||= text;
      children = [];
    }
    name ||= tidy(node.title || node.placeholder, MAX_NAME);
    if (!name && !children.length && (GROUPS.has(role) || OMITTED_WHEN_EMPTY.has(role) || node.getAttribute("alt") === "")) return [];
    if (!name && role === "clickable" && children.length === 1 && children[0].role === "link") return children;
    const hints = name || (children.length && role !== "clickable") ? [] : hintsOf(node, style);
    return [{ element: node, role, name, children, states: [...statesOf(node, role), ...hints] }];
  }

  const lines = [];
  function write({ element, role, name, children, states = [] }, depth) {
    if (!ids.has(element)) {
      elements.set(nextId, new WeakRef(element));
      ids.set(element, nextId);
      nextId += 1;
    }
    const box = element.getBoundingClientRect();
    const text = [role, quoted(name), ...states].join(" ").toWellFormed();
    lines.push([depth, ids.get(element), text, box.top >= 0 && box.top < innerHeight, role === "iframe"]);
    for (const child of children) write(child, depth + 1);
  }
  const root = document.documentElement;
  if (root) {
    for (const node of merged(visit(root, null, 0), root)) write(node, 0);
  }
  return [nextId, lines];
}
