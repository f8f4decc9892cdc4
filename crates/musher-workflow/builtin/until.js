export const meta = {
  name: "until",
  description: "Have agents mend the code until a command passes: COMMAND, or {command, goal, rounds}",
};

/** @type {{command?: string, goal?: string, rounds?: number}} */
const { command, goal = "", rounds = 5 } = typeof args === "string" ? { command: args } : (args ?? {});
if (!command) throw new Error("say what must pass: give a `command`");

/** @type {string[]} */
const tried = [];
for (;;) {
  const { exit_code, output, error } = await sh(command, { repeatable: true });
  if (exit_code === 0) return { passed: true, rounds: tried.length, changes: tried };
  if (exit_code === null) throw new Error(`\`${command}\` did not run to its end: ${error}`);
  if (tried.length >= rounds) throw new Error(`\`${command}\` still fails after ${rounds} rounds\n${output.slice(-2000)}`);

  phase(`Round ${tried.length + 1}`);
  const context = JSON.stringify({ exit_code, output: output.slice(-16_000), earlier_rounds: tried });
  const fix = await task(`Make this command pass by mending the cause: ${command}\n${goal}`, { agent: "worker", context });
  if (fix.status === "failed") throw new Error(`the agent failed: ${fix.error}`);
  tried.push(fix.summary.slice(0, 2000));
}
