// HTTP: ask, wait, claim, act and report. Needs GATEWAY_URL, and a GATEWAY_API_KEY for the `caller` scope `refund`.
//   npx tsx http_with_typescript.mts

type Run = { run_id: string; state: string; ended_at: string | null; words: string | null };
type Refund = { order: string; cents: number }; // Keep a 64-bit id in a string: JavaScript would round it.

async function api<T>(path: string, body?: object): Promise<T> {
  const response = await fetch(`${process.env.GATEWAY_URL}/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${process.env.GATEWAY_API_KEY}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return (await response.json()) as T;
}

/** Calls `act` at most once for each key, with the payload that was approved. */
async function withApproval<T>(key: string, summary: string, payload: T, act: (approved: T) => Promise<object>) {
  let run = await api<Run>("runs", { decision_scope: "refund", key, summary, payload });
  const path = `runs/${run.run_id}`;
  while (run.ended_at === null) {
    if (run.state === "approved") {
      try {
        const { ticket, payload } = await api<{ ticket: string; payload: T }>(`${path}/claim`, {});
        return act(payload).then(
          (result) => api<Run>(`${path}/report`, { ticket, state: "done", result }),
          // The error may have come after the effect.
          (error) => api<Run>(`${path}/report`, { ticket, state: "unknown", detail: String(error).slice(0, 500) }),
        );
      } catch (error) {
        if ((error as { status?: number }).status !== 409) throw error; // 409: held, or claimed by someone else.
        await new Promise((resolve) => setTimeout(resolve, 2000));
      }
    }
    run = await api<Run>(`${path}?wait=30`);
  }
  return run;
}

const refund: Refund = { order: "A-1001", cents: 4200 };
const run = await withApproval("refund-A-1001", "Refund $42 for order A-1001", refund, async ({ order, cents }) => {
  console.log(`Refunded ${cents} cents for ${order}`);
  return { refunded: cents };
});
console.log(run.state, run.words ?? "");
process.exitCode = run.state === "done" ? 0 : 1;
