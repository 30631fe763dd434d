// Builds elements. Strings only ever become text nodes, so nothing here can turn text into markup.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

/**
 * A part of the page. `update` is called when the board has changed, and each second.
 * @typedef {{element: HTMLElement, update: () => void}} View
 */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function is a listener, for the event of that name.
 * @param {Child[]} children
 */
function assemble(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return assemble(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes, ...children) {
  return assemble(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    children,
  );
}

/**
 * Makes these the element's children. One that equals what is there is left in place, so that an
 * update does not take away a selection, the focus or a link that is being clicked.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const wanted = children
    .filter((child) => child !== null && child !== undefined && child !== false)
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
  const spare = [...element.childNodes];
  const nodes = wanted.map((node) => {
    const index = spare.findIndex(
      (old) => old === node || (!node.parentNode && old.isEqualNode(node)),
    );
    return index < 0 ? node : spare.splice(index, 1)[0];
  });
  for (const old of spare) old.remove();
  nodes.forEach((node, index) => {
    const present = element.childNodes[index] ?? null;
    if (present !== node) element.insertBefore(node, present);
  });
}
