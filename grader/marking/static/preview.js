// Previews a comment that contains a formula, rendered as the student will see it.
import { fetchJson } from "./state.js";

// Render the text of `field` into `container`, or hide `container` if the text has no "$".
export async function renderPreview(field, container) {
  const text = field.value.trim();
  if (container.previewedText === text) return;
  container.previewedText = text;
  if (!text.includes("$")) return void (container.hidden = true);
  const { html } = await fetchJson("preview", { method: "POST", body: text }).catch(() => ({}));
  if (container.previewedText === text)
    Object.assign(container, { innerHTML: html ?? "", hidden: !html });
}
