// Small helpers over the page. Text is only ever set as text, never as markup.

export const $ = (id) => document.getElementById(id);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const chosen = (name) => document.querySelector(`input[name=${name}]:checked`).value;
export const percent = (share) => (share > 0 && share < 0.001 ? "under 0.1 %" : `${(100 * share).toFixed(1)} %`);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function showProblem(message) {
  $("alert-text").textContent = message;
  $("alert").hidden = !message;
}

/** Handle an event, and show whatever goes wrong. */
export function on(target, type, handler) {
  const element = typeof target === "string" ? $(target) : target;
  element.addEventListener(type, async (event) => {
    try {
      await handler(event);
    } catch (error) {
      showProblem(error.message);
    }
  });
}

export function closed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue), { once: true }));
}

export async function ask(question, yes) {
  $("question-text").textContent = question;
  $("question-yes").textContent = yes;
  return (await closed($("question"))) === "yes";
}

on("alert-close", "click", () => showProblem(""));
