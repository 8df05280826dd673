// Sends what the user does to the server, and shows the regions that the server sends back.
"use strict";

const send = (...action) => Shiny.setInputValue("action", action, { priority: "event" });
const actionOf = (element) => JSON.parse(element.dataset.action);
const typing = new WeakSet(); // fields with text that has not been sent

// A region is changed in place, so that it keeps its focus, its scrolling and what is half typed.
function patchChildren(old, fresh) {
  const children = [...fresh.childNodes];
  children.forEach((child, place) => {
    const own = old.childNodes[place];
    if (!own) old.append(child);
    else if (own.nodeName !== child.nodeName || own.id !== child.id) own.replaceWith(child);
    else if (own.nodeType === Node.ELEMENT_NODE) patch(own, child);
    else if (own.data !== child.data) own.data = child.data;
  });
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

function patch(old, fresh) {
  const { value, checked } = fresh;
  const held = old.value;
  const isAnother = old.dataset.action !== fresh.dataset.action;
  const isKept = !isAnother && (typing.has(old) || "own" in old.dataset);
  // The server may ask once for a fold to open. After that it is the user's.
  if (old.matches("details")) fresh.open = old.open || (fresh.open && old.dataset.asked !== "true");
  if (old.matches("img") && old.getAttribute("src") === fresh.getAttribute("src")) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  if ("pending" in fresh.dataset) return; // the old content stays, dimmed, until the new is ready
  patchChildren(old, fresh);
  if (old.matches("[type=checkbox]")) old.checked = checked;
  else if (old.matches("input:not([type=file]), select, textarea")) {
    const wanted = isKept ? held : value;
    if (old.value !== wanted) old.value = wanted;
    if (old.selectedIndex < 0) old.value = value;
  }
}

class Region extends Shiny.OutputBinding {
  find(scope) {
    return $(scope).find(".region");
  }
  showProgress() {}
  renderValue(region, html) {
    const template = document.createElement("template");
    template.innerHTML = html ?? "";
    for (const image of template.content.querySelectorAll("figure img")) {
      image.loading = "lazy";
      image.className = "loading";
    }
    for (const fold of template.content.querySelectorAll("details")) fold.dataset.asked = fold.open;
    for (const box of template.content.querySelectorAll(".scroll, pre")) box.tabIndex = 0;
    const screen = region.firstElementChild?.id;
    const hadFocus = region.contains(document.activeElement);
    patchChildren(region, template.content);
    const [content, side] = ["content", "side"].map((id) => document.getElementById(id));
    if (region.id === "main" && region.firstElementChild?.id !== screen) {
      content.scrollTop = 0;
      if (screen === "start") side.scrollTop = 0;
    }
    if (hadFocus && document.activeElement === document.body) content.focus();
    if (region === side) search();
  }
}
Shiny.outputBindings.register(new Region(), "betahat.region");

Shiny.addCustomMessageHandler("download", ({ address }) => {
  Object.assign(document.createElement("a"), { href: address, download: "" }).click();
});

function search() {
  const words = document.getElementById("search")?.value.toLowerCase() ?? "";
  for (const item of document.querySelectorAll(".predictors li")) {
    item.hidden = !item.querySelector("span").textContent.toLowerCase().includes(words);
  }
}

function upload(file, target, name = file.name) {
  const toast = document.getElementById("upload");
  const [text, bar, button] = toast.children;
  const request = new XMLHttpRequest();
  const say = (words, isRunning) => {
    [text.textContent, button.textContent] = [words, isRunning ? "Cancel" : "Close"];
    [toast.hidden, bar.hidden] = [false, !isRunning];
  };
  button.onclick = () => {
    request.abort();
    toast.hidden = true;
  };
  const limit = document.querySelector("[data-gigabytes]").dataset.gigabytes;
  if (file.size > limit * 1e9) return say(`A file can have up to ${limit} GB.`, false);
  request.upload.onprogress = (event) => (bar.value = event.loaded / event.total);
  request.onerror = () => say(`${name} could not be read.`, false);
  request.onload = () => {
    if (request.status !== 200) return say(request.responseText, false);
    toast.hidden = true;
    send("upload", target, request.responseText, name);
  };
  say(`Opening ${name}…`, true);
  request.open("POST", `upload?name=${encodeURIComponent(name)}`);
  request.send(file);
}

const uploadCells = (text) => upload(new Blob([text]), "data", "pasted.txt");

function commit(control) {
  typing.delete(control);
  send(...actionOf(control), control.type === "checkbox" ? control.checked : control.value);
}

const listeners = {
  click({ target, detail, offsetX, offsetY }) {
    const button = target.closest("button[data-action]");
    if (detail > 1 && !target.closest("#top, .pager")) return; // another button may have moved there
    if (button) send(...actionOf(button));
    else if (target.matches("figure img")) {
      const picture = Number(target.src.split("/").pop());
      send("point", picture, offsetX / target.width, offsetY / target.height);
    }
  },
  input({ target }) {
    if (target.id === "search") search();
    else if (target.matches("input:not([type=checkbox]), textarea")) typing.add(target);
  },
  change({ target }) {
    if (target.dataset.upload && target.files.length) {
      upload(target.files[0], target.dataset.upload);
      target.value = "";
    } else if (target.dataset.action && (typing.has(target) || target.matches("select, [type=checkbox]"))) {
      commit(target);
    }
  },
  focusout: ({ target }) => typing.delete(target),
  submit(event) {
    event.preventDefault();
    const values = [...event.target.querySelectorAll("[data-own]")].map((field) => field.value);
    if (event.target.id === "paste") uploadCells(values[0]);
    else send(...actionOf(event.target), ...values);
  },
  keydown(event) {
    const { target, key } = event;
    const isText = target.matches("input:not([type=checkbox]), textarea");
    if (key === "Enter" && target.matches("textarea[data-action]")) {
      event.preventDefault();
      commit(target);
    } else if (key === "Escape" && document.getElementById("row").firstChild) send("close_row");
    else if ((event.ctrlKey || event.metaKey) && !isText && /^[yz]$/i.test(key)) {
      event.preventDefault();
      send(key.toLowerCase() === "y" || event.shiftKey ? "redo" : "undo");
    }
  },
  paste(event) {
    const text = event.clipboardData.getData("text/plain");
    if (document.getElementById("paste") && text.trim().includes("\n") && !event.target.matches("input")) {
      event.preventDefault();
      uploadCells(text);
    }
  },
  dragover: (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  drop(event) {
    const [file] = event.dataTransfer.files;
    if (!file) return;
    event.preventDefault();
    upload(file, document.querySelector("[data-upload]")?.dataset.upload ?? "data");
  },
  load: ({ target }) => target.classList?.remove("loading"),
};
for (const [name, listener] of Object.entries(listeners)) document.addEventListener(name, listener, true);
