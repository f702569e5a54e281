// Opens folded parts when a link leads into them, and for printing.

function unfold(target) {
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  const target = link && byId(link.getAttribute("href").slice(1));
  if (target) unfold(target);
});

let openedForPrint = [];

addEventListener("beforeprint", () => {
  openedForPrint.push(...all("details.printed:not([open])"));
  for (const fold of openedForPrint) fold.open = true;
});

addEventListener("afterprint", () => {
  for (const fold of openedForPrint) fold.open = false;
  openedForPrint = [];
});
