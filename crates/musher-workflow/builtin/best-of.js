export const meta = {
  name: "best-of",
  description: "Try a task several times, and merge the best attempt that passes: GOAL, or {goal, verify, n, models, judge}",
};

/** `judge` is a model. @type {{goal?: string, verify?: string, n?: number, models?: string[], judge?: string}} */
const { goal, verify, models = [], n = models.length || 3, judge } = typeof args === "string" ? { goal: args } : (args ?? {});
if (!goal) throw new Error("say what to try: give a `goal`");

phase("Attempt");
const attempts = await Promise.all(
  Array.from({ length: n }, (_, at) => {
    const model = models[at % models.length];
    return task(goal, { agent: "worker", isolation: "worktree", model, verify, label: `Attempt ${at + 1}: ${goal}` });
  }),
);
const passed = attempts.filter((attempt) => attempt.status === "completed" && attempt.worktree);
if (passed.length === 0) throw new Error("no attempt made a change that passed");

let [best, why] = [passed[0], "It was the only attempt that passed."];
if (passed.length > 1) {
  phase("Judge");
  const list = passed.map(({ worktree }, at) => `${at + 1}: git diff ${worktree?.base} ${worktree?.branch}`);
  const verdict = await task(
    `Read these attempts at one task. Choose the most correct and complete, and among equals the simplest.\n${list.join("\n")}`,
    {
      agent: "reviewer",
      label: "Choose the best attempt",
      context: `The task was: ${goal}`,
      model: judge,
      output_schema: {
        type: "object",
        properties: { best: { type: "integer", minimum: 1, maximum: passed.length }, why: { type: "string" } },
        required: ["best", "why"],
      },
    },
  );
  if (verdict.status !== "completed") throw new Error(`no verdict, so every attempt is kept: ${verdict.error}`);
  [best, why] = [passed[verdict.output.best - 1], verdict.output.why];
}

phase("Merge");
const { status, applied } = await merge(best, { verify, retries: 1 });
if (status === "merged") {
  const others = attempts.filter((attempt) => attempt !== best && attempt.worktree);
  await Promise.all(others.map((attempt) => merge(attempt, { discard: true })));
}
return { status, subagent_id: best.subagent_id, model: best.model, why, applied, passed: passed.length, attempts: n };
