export const meta = {
  name: "sweep",
  description: "Make one change in many files, one agent each, and merge what passes: GOAL, or {goal, files, verify, retries}",
};

/** `files` is a list, or a pattern for `git ls-files`. @type {{goal?: string, files?: string | string[], verify?: string, retries?: number}} */
let { goal, files, verify, retries = 2 } = typeof args === "string" ? { goal: args } : (args ?? {});
if (!goal) throw new Error("say what to change: give a `goal`");

if (!files) {
  phase("Find");
  const plan = await task(
    `List the files that need this change, and the quickest command that runs the project's tests. Change nothing.\n\n${goal}`,
    {
      agent: "explore",
      label: "Find the files",
      output_schema: {
        type: "object",
        properties: { files: { type: "array", items: { type: "string" } }, tests: { type: "string" } },
        required: ["files"],
      },
    },
  );
  if (plan.status !== "completed") throw new Error(`the files were not found: ${plan.error}`);
  files = /** @type {string[]} */ (plan.output.files);
  verify ??= plan.output.tests || undefined;
} else if (typeof files === "string") {
  const listing = await sh(`git ls-files -z -- ${quote(files)}`, { repeatable: true });
  if (listing.exit_code !== 0 || !listing.output) throw new Error(`no file matches ${files}\n${listing.error ?? listing.output}`);
  files = listing.output.split("\0").filter(Boolean);
}

// Otherwise every child would be blamed, and paid to mend it.
const before = verify ? await sh(verify, { repeatable: true }) : undefined;
if (before && before.exit_code !== 0) {
  throw new Error(`\`${verify}\` fails before any change\n${before.error ?? before.output.slice(-2000)}`);
}

phase("Change");
const results = await Promise.all(
  [...new Set(files)].map(async (file) => {
    const brief = `${goal}\n\nYour file is ${file}. Other agents have the rest, so change nothing else that you need not.`;
    const child = await task(brief, { agent: "worker", isolation: "worktree", label: file });
    if (child.status === "completed" && !child.worktree) return { file, status: "unchanged" };
    const { status } = child.status === "completed" ? await merge(child, { verify, retries }) : child;
    return { file, status, subagent_id: child.subagent_id };
  }),
);
const count = (/** @type {string} */ status) => results.filter((result) => result.status === status).length;
const failed = results.filter((result) => !["merged", "unchanged"].includes(result.status));
return { merged: count("merged"), unchanged: count("unchanged"), checked_by: verify ?? null, not_merged: failed };
