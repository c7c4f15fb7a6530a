// Talking to the run.

const token = document.querySelector("meta[name=token]").content;

/** Resolves to the answer, which has an `error` if the change was refused. */
export async function put(route, body) {
  try {
    const headers = { Authorization: `Bearer ${token}` };
    const answer = await fetch(`api/${route}`, {
      method: "PUT",
      headers,
      body: JSON.stringify(body),
    });
    return await answer.json();
  } catch {
    return { error: "the run cannot be reached" };
  }
}

/** Calls `take(name, view)` as each view changes, and with `end` or `lost` if the stream stops. */
export function listen(views, options, take) {
  const source = new EventSource(`api/events?${new URLSearchParams({ ...options, views, token })}`);
  for (const name of [...views, "end"]) {
    source.addEventListener(name, (event) => take(name, JSON.parse(event.data)));
  }
  source.addEventListener("end", () => source.close());
  source.addEventListener("error", () => take("lost"));
  return source;
}
