export const meta = {
  name: "review",
  description: "Review the uncommitted changes, or a BRANCH, and check each finding before it is shown",
};

const FILES_PER_REVIEWER = 8;

/** @param {string} command */
async function git(command) {
  const { exit_code, output, error } = await sh(`git ${command}`, { repeatable: true });
  if (exit_code !== 0) throw new Error(`git ${command}: ${error ?? output.trim()}`);
  return output;
}

/** @type {string | undefined} */
const branch = typeof args === "string" ? args.trim() : args?.branch;
let range = "HEAD";
let change = "`git diff HEAD -- FILE` shows the change; a file that git does not track is all new.";
if (branch) {
  const trunks = await git("for-each-ref --format='%(refname:short)' refs/heads/main refs/heads/master refs/remotes/origin/HEAD");
  const trunk = trunks.split("\n")[0] || "HEAD";
  // To name the trunk is to ask what the present branch adds to it.
  const isTrunk = /^(origin\/)?(main|master)$/.test(branch);
  const tip = isTrunk ? "HEAD" : branch;
  range = quote(branch.includes("..") ? branch : `${isTrunk ? branch : trunk}...${tip}`);
  change = `\`git diff ${range} -- FILE\` shows the change. If it is not checked out, read its files with \`git show\`.`;
}
const changed = await git(`diff --name-only --relative -z --end-of-options ${range} --`);
const added = branch ? "" : await git("ls-files -z --others --exclude-standard");
const files = (changed + added).split("\0").filter(Boolean);
if (files.length === 0) return { findings: [], files: 0, note: "There are no changes to review." };

const text = { type: "string" };
const finding = {
  type: "object",
  properties: { file: text, line: { type: "integer" }, problem: text, trigger: text, fix: text },
  required: ["file", "problem", "trigger"],
};
const findingsSchema = { type: "object", properties: { findings: { type: "array", items: finding } }, required: ["findings"] };
const verdictSchema = { type: "object", properties: { real: { type: "boolean" }, why: text }, required: ["real", "why"] };

phase("Review");
const groups = Array.from({ length: Math.ceil(files.length / FILES_PER_REVIEWER) }, (_, at) =>
  files.slice(at * FILES_PER_REVIEWER, (at + 1) * FILES_PER_REVIEWER),
);
const reviews = await Promise.all(
  groups.map((group) =>
    task(`Review the change to these files: ${group.join(", ")}`, { agent: "reviewer", context: change, output_schema: findingsSchema }),
  ),
);

phase("Check");
const claims = reviews.flatMap((review) => (review.status === "completed" ? review.output.findings : []));
const verdicts = await Promise.all(
  claims.map((claim) =>
    task(`Try to disprove this finding. It is real only if the change has the fault, and you can show how it is reached.\n${JSON.stringify(claim)}`, {
      agent: "reviewer",
      label: `Check: ${claim.problem}`,
      context: change,
      output_schema: verdictSchema,
    }),
  ),
);
return {
  findings: claims.flatMap((claim, at) => (verdicts[at].output?.real ? [{ ...claim, evidence: verdicts[at].output.why }] : [])),
  files: files.length,
  disproved: verdicts.filter((verdict) => verdict.output?.real === false).length,
  unchecked: verdicts.filter((verdict) => verdict.status !== "completed").length,
  not_reviewed: groups.filter((_, at) => reviews[at].status !== "completed").flat(),
};
