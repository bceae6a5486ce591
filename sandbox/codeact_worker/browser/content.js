// Returns the page's visible content as plain HTML, with whole links and without its menus.
() => {
  const childrenOf = window[Symbol.for("codeact")]?.childrenOf ?? ((node) => [...node.childNodes]);
  const DROPPED = "script, style, noscript, template, svg, input, select, textarea, iframe, [aria-hidden=true]";
  const NAVIGATION = "nav, [role=navigation], body > footer, [role=contentinfo]";
  const inert = document.implementation.createHTMLDocument();

  function copy(node, dropped, depth) {
    if (node.nodeType === Node.TEXT_NODE) return node.data;
    if (node.nodeType !== Node.ELEMENT_NODE || node.matches(dropped) || depth > 200) return "";
    const { display } = getComputedStyle(node);
    if (display === "none" || (node.localName === "img" && (!node.alt || node.src.startsWith("data:")))) return "";
    const isCustom = !/^[a-z0-9]+$/.test(node.localName);
    const isBlock = /^(block|flex|grid)$/.test(display) && (isCustom || node.localName === "span") && !node.closest("pre");
    let tag = node.localName;
    if (isBlock) tag = "div";
    else if (isCustom || tag === "body") tag = "span";
    const clone = inert.createElement(tag);
    for (const name of ["href", "src", "alt", "start", "colspan"]) {
      const value = typeof node[name] === "string" ? node[name] : node.getAttribute(name);
      if (value && !value.startsWith("javascript:")) clone.setAttribute(name, value);
    }
    for (const child of childrenOf(node)) clone.append(copy(child, dropped, depth + 1));
    return clone;
  }

  const whole = copy(document.body ?? document.documentElement, DROPPED, 0);
  const main = copy(document.querySelector("main, [role=main]") ?? document.body ?? document.documentElement, `${DROPPED}, ${NAVIGATION}`, 0);
  const size = (part) => (part.textContent ?? "").replace(/\s/g, "").length;
  return ((size(main) > size(whole) / 10 ? main : whole).outerHTML ?? "").toWellFormed();
}
