const form = document.querySelector("form");
const outcome = document.querySelector("[role=status]");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = { code: location.hash.slice(1), name: form.user.value, password: form.password.value };
  const headers = { "Content-Type": "application/json" };
  const response = await fetch("/api/setup", { method: "POST", headers, body: JSON.stringify(body) });
  form.hidden = response.ok;
  outcome.textContent = response.ok
    ? `Done. Now run: contextor login ${location.origin}`
    : (await response.json()).error;
});
