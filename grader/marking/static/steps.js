// The undo and redo stacks of this tab, stored in sessionStorage to persist across reloads.
const STORAGE_KEY = `steps ${location.pathname}`;
export const stepStacks = JSON.parse(sessionStorage[STORAGE_KEY] ?? '{"done": [], "undone": []}');

export const saveStepStacks = () => {
  sessionStorage[STORAGE_KEY] = JSON.stringify(stepStacks);
};

// Push `step` on the undo stack and clear the redo stack. A step has a `description` and `records`
// (event numbers). A step on one answer also has `student` and `part`. An edit of rubric items has
// `part` and `items`, the snapshots of the part before and after the edit.
export function pushUndoStep(step) {
  if (!step.records.length && !step.items) return;
  stepStacks.done = [...stepStacks.done.slice(-999), step];
  stepStacks.undone = [];
  saveStepStacks();
}
