// A link to a part of the page unfolds it, also when the address already names that part.
function unfold(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  for (let part = target; part; part = part.parentElement) part.open = true;
  target?.scrollIntoView();
}
addEventListener("hashchange", () => unfold(location.hash));
addEventListener("click", event => {
  const link = event.target.closest("a[href^='#']");
  if (link && !event.defaultPrevented) unfold(link.hash);
});
unfold(location.hash);
