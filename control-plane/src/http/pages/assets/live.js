// While a page marks itself as live, fetches it again and swaps its content. All else works without a script.
const INTERVAL_MS = 2000;

const isBeingUsed = (main) => main.querySelector("details[open], input:focus, select:focus") || !getSelection().isCollapsed;

async function refresh() {
  const main = document.querySelector("main");
  const response = await fetch(location.href);
  if (response.status === 404) return location.reload();
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (isBeingUsed(main) || fresh.isEqualNode(main)) return;
  const focusable = () => [...main.querySelectorAll("a, button, summary")];
  const focused = focusable().indexOf(document.activeElement);
  main.replaceChildren(...fresh.childNodes);
  focusable()[focused]?.focus({ preventScroll: true });
}

async function follow() {
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    // The server may be restarting.
    if (!document.hidden) await refresh().catch(() => {});
  }
}

document.querySelector(".sections [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
follow();
