
// What is shown is in the address, so that it survives a reload and can be passed on:
// #q=SEARCH&filter=FILTER&node=NAME, with &in=list for a node that is open in the list and not in the dialog.

const readView = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// `step` names what the user is doing. A further change in the same step, such as the next letter, adds nothing to Back.
function changeView(changes, step) {
  const view = Object.entries({ ...readView(), ...changes }).filter(([, value]) => value);
  const address = location.href.split("#")[0] + (view.length ? `#${new URLSearchParams(view)}` : "");
  if (address === location.href) return;
  if (step === "close" || (step && step === history.state?.step)) history.replaceState(history.state, "", address);
  else history.pushState({ step }, "", address);
  drawView();
}

// Closing undoes the opening, so that Back does not bring the node up again.
function closeNode(step) {
  if (history.state?.step === step) history.back();
  else changeView({ node: "", in: "" }, "close");
}

// A link to a node keeps the search and the filter.
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="#node="]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  changeView({ node: new URLSearchParams(link.hash.slice(1)).get("node"), in: "" }, "dialog");
});
