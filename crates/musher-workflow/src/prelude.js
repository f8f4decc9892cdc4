// The names that a workflow can use. docs/workflow.d.ts declares them, and engine.rs is the host.

/** Steps in one run. */
const MAX_STEPS = 100_000;
/** Phases and lines of `log` in one run, and the characters of each. */
const MAX_LINES = 10_000;
const MAX_LINE_CHARS = 2000;
/** Errors that `parallel` and `pipeline` turn into `null` in one run. */
const MAX_SWALLOWED = 10_000;
/** Characters of what a script returns, and of one step's arguments, as JSON. */
const MAX_JSON_CHARS = 8 << 20;
/** How often a `repeatable` command is run again after it was cut off. */
const MAX_REPEATS = 20;
const MAX_SUBJECT_CHARS = 200;
/** Characters from the end of a failed check's output that its child is shown. */
const MAX_CHECK_CHARS = 16_000;

/**
 * @typedef {{output: string, exitCode?: number, isError: boolean}} Answer
 * @typedef {{total: number, ended: number, failed: number}} Tally
 * @typedef {"task" | "sh" | "merge" | "script"} Kind
 */

/**
 * A script's `meta` as JSON. Nothing after that statement runs.
 * @param {() => Promise<unknown>} body
 * @returns {Promise<string | undefined>}
 */
export async function metaOf(body) {
  /** @type {string | undefined} */
  let json;
  const stop = new Error();
  const catcher = {
    /** @param {unknown} meta */
    set meta(meta) {
      json = toJson(meta);
      throw stop;
    },
  };
  await body.call(catcher).catch((thrown) => thrown === stop || Promise.reject(thrown));
  return json;
}

/**
 * Starts a script, and gives the two functions by which the host drives it.
 * @param {() => Promise<unknown>} body
 * @param {string | undefined} argsJson
 * @param {number | undefined} maxTokens
 * @param {(thrown: unknown) => string} describe
 */
export function begin(body, argsJson, maxTokens, describe) {
  const run = new Run(describe);
  const args = argsJson === undefined ? undefined : JSON.parse(argsJson);
  Object.assign(globalThis, ownNames(run), { args });
  Object.assign(globalThis, claudeNames(run, maxTokens ?? null));
  removeChance();
  body
    .call({})
    .then((value) => void (run.end ??= { Ok: toJson(value) }))
    .catch((thrown) => void (run.end ??= { Err: describe(thrown) }));
  return { deliver: run.deliver.bind(run), take: run.take.bind(run) };
}

/** What passes between a script and its host. */
class Run {
  /** @type {[number, string, object][]} */ steps = [];
  /** @type {object[]} */ notes = [];
  /** @type {Map<number, (answer: Answer) => void>} */ waiting = new Map();
  /** @type {{Ok: string} | {Err: string} | undefined} */ end;
  /** The kind and the agent of each failure that a later step may mend. */
  mendable = new Set();
  progress = { phase: "", agents: newTally(), merges: newTally() };
  stepCount = 0;
  lineCount = 0;
  swallowed = 0;
  tokens = 0;

  /** @param {(thrown: unknown) => string} describe */
  constructor(describe) {
    this.describe = describe;
  }

  /**
   * Asks for a tool call.
   * @param {string} tool
   * @param {object} parameters
   * @returns {Promise<Answer>}
   */
  step(tool, parameters) {
    const number = ++this.stepCount;
    if (number > MAX_STEPS) this.giveUp(`a workflow makes at most ${MAX_STEPS} steps`);
    this.steps.push([number, tool, JSON.parse(toJson(parameters))]);
    return new Promise((resolve) => this.waiting.set(number, resolve));
  }

  /**
   * @param {number} number
   * @param {string} output
   * @param {number | undefined} exitCode
   * @param {boolean} isError
   */
  deliver(number, output, exitCode, isError) {
    this.waiting.get(number)?.({ output, exitCode, isError });
    this.waiting.delete(number);
  }

  take() {
    const [steps, notes] = [this.steps.splice(0), this.notes.splice(0)];
    return JSON.stringify({ steps, notes, progress: this.progress, end: this.end }, wellFormed);
  }

  /**
   * Ends the workflow, even if the script catches what this throws.
   * @param {string} limit
   * @returns {never}
   */
  giveUp(limit) {
    const error = new RangeError(limit);
    this.end = { Err: this.describe(error) };
    throw error;
  }

  /**
   * @param {"phase" | "log"} kind
   * @param {string} text
   */
  say(kind, text) {
    if (++this.lineCount <= MAX_LINES) this.notes.push({ [kind]: text.slice(0, MAX_LINE_CHARS) });
    if (this.lineCount === MAX_LINES) this.notes.push({ log: "Further lines are left out." });
  }

  /**
   * Lists what went wrong in a step.
   * @param {Kind} step
   * @param {string} subject
   * @param {{subagent_id?: string, status: string}} result
   * @param {string} error
   */
  fail(step, subject, { subagent_id, status }, error) {
    if (subagent_id) this.mendable.add(step + subagent_id);
    subject = subject.slice(0, MAX_SUBJECT_CHARS);
    error = error.slice(0, MAX_LINE_CHARS);
    this.notes.push({ failed: { step, subagent_id, subject, status, error } });
  }

  /**
   * @param {Kind} step
   * @param {string | undefined} id
   */
  mend(step, id) {
    if (this.mendable.delete(step + id)) this.notes.push({ mended: [step, id] });
  }

  /**
   * Gives `null` in place of what `work` throws, and lists that as a failure.
   * @param {string} subject
   * @param {() => unknown} work
   */
  async orNull(subject, work) {
    try {
      return await work();
    } catch (thrown) {
      if (++this.swallowed > MAX_SWALLOWED) this.giveUp(`over ${MAX_SWALLOWED} branches threw`);
      this.fail("script", subject, { status: "failed" }, this.describe(thrown));
      return null;
    }
  }
}

/**
 * Musher's own names.
 * @param {Run} run
 */
function ownNames(run) {
  /** What each child was first asked to do. @type {Map<string | undefined, string>} */
  const goals = new Map();
  /** By file, the latest repair of a conflict in it. @type {Map<string, Promise<unknown>>} */
  const repairs = new Map();

  /**
   * @param {string} tool
   * @param {string} subject
   * @param {object} parameters
   * @returns {Promise<TaskResult>}
   */
  async function child(tool, subject, parameters) {
    run.progress.agents.total++;
    const { output } = await run.step(tool, parameters);
    /** @type {TaskResult} */
    const result = parsed(output) ?? { status: "failed", summary: "", error: output };
    const id = result.subagent_id;
    if (id && !goals.has(id)) goals.set(id, subject);
    run.tokens += (result.tokens?.input ?? 0) + (result.tokens?.output ?? 0);
    run.progress.agents.ended++;
    if (result.status === "completed") {
      run.mend("task", id);
    } else {
      run.progress.agents.failed++;
      run.fail("task", goals.get(id) ?? subject, result, result.error ?? "");
    }
    return result;
  }

  /** @type {typeof globalThis.task} */
  async function task(goal, options) {
    needText(goal, "task(goal, options)");
    const { background: _, ...fields } = needOptions(options, "task(goal, options)");
    if ("tasks" in fields) throw new TypeError("task() starts one agent; use Promise.all for more");
    return child("delegate_task", fields.label ?? goal, { ...fields, goal });
  }

  /** @type {typeof globalThis.workflow} */
  async function workflow(name, args) {
    needText(name, "workflow(name, args)");
    const result = await child("run_workflow", `the workflow ${name}`, { name, args });
    for (const it of result.workflow?.failures ?? []) run.fail(it.step, it.subject, it, it.error);
    if (result.status !== "completed") throw new Error(`workflow ${name}: ${result.error}`);
    return result.output ?? null;
  }

  /** @type {typeof globalThis.sh} */
  async function sh(command, options) {
    needText(command, "sh(command, options)");
    const { repeatable } = needOptions(options, "sh(command, options)");
    for (let repeats = repeatable ? MAX_REPEATS : 0; ; repeats--) {
      const { output, exitCode } = await run.step("bash", { command });
      if (exitCode !== undefined) return { exit_code: exitCode, output };
      // After a command's own output, the cause is the last line in brackets.
      const cause = output.match(/^\[.*\]$/gm)?.at(-1) ?? output;
      if (repeats > 0 && cause.includes("cut off")) continue;
      run.fail("sh", command, { status: "failed" }, cause);
      return { exit_code: null, output: "", error: output };
    }
  }

  /**
   * @param {string} id
   * @param {MergeOptions} options
   * @returns {Promise<MergeResult>}
   */
  async function mergeOnce(id, options) {
    const { output, isError } = await run.step("merge_subagent", { ...options, subagent_id: id });
    if (options.preview && !isError) return { status: "preview", diff: output, subagent_id: id };
    const { hint: _, ...report } = parsed(output) ?? { status: "failed", error: output };
    return { ...report, subagent_id: id };
  }

  /**
   * Has the child mend its work on the present files, and merges again. Children with conflicts in
   * one file take turns, or all but the first would conflict again.
   * @param {string} id
   * @param {MergeOptions} options
   * @param {MergeResult} refusal
   */
  function repair(id, options, refusal) {
    const files = refusal.conflicts ?? [];
    const repaired = Promise.allSettled(files.map((file) => repairs.get(file))).then(async () => {
      const label = `Mend: ${goals.get(id) ?? id}`;
      const again = await task(repairBrief(refusal), { resume: id, label });
      return again.status === "completed" ? mergeOnce(id, options) : undefined;
    });
    for (const file of files) repairs.set(file, repaired);
    return repaired;
  }

  /** @type {typeof globalThis.merge} */
  async function merge(result, given) {
    const { retries = 0, ...options } = needOptions(given, "merge(result, options)");
    const id = typeof result === "string" ? result : result?.subagent_id;
    if (!Number.isInteger(retries) || retries < 0) {
      throw new TypeError("`retries` must be a whole number, 0 or more");
    }
    if (typeof result === "object" && result?.status && result.status !== "completed") {
      // The task is among the failures already. Only a check can show that its work is sound.
      const isSafe = options.verify || options.preview || options.discard;
      if (!id || !isSafe) return { status: "failed", subagent_id: id, error: result.error };
    }
    if (!id) throw new TypeError("merge() takes the result of a task(); is an `await` missing?");
    const tally = options.preview || options.discard ? newTally() : run.progress.merges;
    tally.total++;
    let merged = await mergeOnce(id, options);
    for (let left = retries; left > 0 && isMendable(merged); left--) {
      run.say("log", `${id} goes back to mend its work: ${whyNot(merged).split("\n")[0]}`);
      const again = await repair(id, options, merged);
      if (!again) break;
      merged = again;
    }
    tally.ended++;
    if (merged.status === "merged") {
      run.mend("merge", id);
    } else if (merged.status === "failed" || isMendable(merged)) {
      tally.failed++;
      run.fail("merge", goals.get(id) ?? "", merged, whyNot(merged));
    }
    return merged;
  }

  /** @type {typeof globalThis.phase} */
  function phase(title) {
    const text = String(title).slice(0, MAX_SUBJECT_CHARS);
    if (text !== run.progress.phase) run.say("phase", (run.progress.phase = text));
  }

  /** @type {typeof globalThis.log} */
  function log(...parts) {
    run.say("log", parts.map(shown).join(" "));
  }

  const console = { log, info: log, warn: log, error: log, debug: log };
  return { task, workflow, sh, merge, phase, log, quote, console };
}

/**
 * Claude Code's names, in terms of the ones above.
 * @param {Run} run
 * @param {number | null} total
 */
function claudeNames(run, total) {
  const { task, phase } = globalThis;
  const named = new Set();

  /** @type {typeof globalThis.agent} */
  async function agent(prompt, options) {
    const { schema, agentType, phase: title, ...rest } = needOptions(options, "agent(prompt, options)");
    if (title && named.size < named.add(title).size) phase(title);
    const definition = agentType === "general-purpose" ? undefined : agentType;
    const result = await task(prompt, { output_schema: schema, agent: definition, ...rest });
    if (result.status !== "completed") return null;
    return schema ? result.output : result.summary;
  }

  /** @type {typeof globalThis.parallel} */
  const parallel = (thunks) =>
    Promise.all(
      Array.from(thunks, (it, index) =>
        run.orNull(`branch ${index} of parallel()`, () => (typeof it === "function" ? it() : it)),
      ),
    );

  /** @type {typeof globalThis.pipeline} */
  const pipeline = (items, ...stages) =>
    Promise.all(
      Array.from(items, (item, index) =>
        run.orNull(`item ${index} of pipeline()`, async () => {
          let previous = item;
          for (const stage of stages) previous = await stage(previous, item, index);
          return previous;
        }),
      ),
    );

  const spent = () => run.tokens;
  const remaining = () => (total === null ? Infinity : Math.max(0, total - spent()));
  return { agent, parallel, pipeline, budget: { total, spent, remaining } };
}

/** The time and random numbers would differ in a replay. */
function removeChance() {
  Math.random = () => refuse("randomness");
  Date.now = () => refuse("clock");
  // oxlint-disable-next-line no-extend-native -- a date would lead back to the real clock
  globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
    apply: () => refuse("clock"),
    construct: (date, parts, target) =>
      parts.length > 0 ? Reflect.construct(date, parts, target) : refuse("clock"),
  });
}

/**
 * @param {string} what
 * @returns {never}
 */
function refuse(what) {
  throw new Error(`a workflow has no ${what}; pass it in \`args\`, or get it with sh()`);
}

/** @type {typeof globalThis.quote} */
function quote(word) {
  return `'${String(word).replaceAll("'", String.raw`'\''`)}'`;
}

/** @param {unknown} value */
function shown(value) {
  return typeof value !== "object" || value instanceof Error ? String(value) : JSON.stringify(value);
}

/** @param {MergeResult} merged */
function isMendable({ status }) {
  return status === "conflict" || status === "verify_failed";
}

/** @param {MergeResult} refusal */
function whyNot({ conflicts, verify, error }) {
  if (conflicts) return `conflicts in ${conflicts.join(", ")}`;
  if (verify) return `\`${verify.command}\` failed on the merged files\n${tail(verify.output)}`;
  return error ?? "";
}

/** @param {MergeResult} refusal */
function repairBrief({ verify }) {
  if (!verify) return "Your work conflicts with other changes. Resolve that, and keep what both meant.";
  // As JSON, so that nothing the command printed can pass for a message.
  const failure = JSON.stringify({ ...verify, output: verify.output.slice(-MAX_CHECK_CHARS) });
  return `Your work fails a check once it is merged with other changes. Mend the cause.\n${failure}`;
}

/**
 * Of a command's output, the end says most.
 * @param {string} output
 */
function tail(output) {
  return output.trimEnd().slice(-MAX_LINE_CHARS / 2);
}

/** @returns {Tally} */
function newTally() {
  return { total: 0, ended: 0, failed: 0 };
}

/**
 * A call that was refused gives plain text in place of JSON.
 * @param {string} output
 * @returns {any}
 */
function parsed(output) {
  try {
    const value = JSON.parse(output);
    return typeof value?.status === "string" ? value : undefined;
  } catch {
    return undefined;
  }
}

/** @param {unknown} value */
function toJson(value) {
  const json = JSON.stringify(value, wellFormed) ?? "null";
  if (json.length <= MAX_JSON_CHARS) return json;
  throw new RangeError(`a value is over ${MAX_JSON_CHARS >> 20} MiB as JSON; write it to a file`);
}

/**
 * Keeps JSON from losing what a script plainly meant: `slice` may halve a character, and a map, a set
 * or an error would become `{}`. So would a promise, which is a mistake.
 * @param {string} _key
 * @param {unknown} value
 */
function wellFormed(_key, value) {
  if (typeof value === "string") return value.toWellFormed();
  if (value instanceof Promise) throw new TypeError("a value holds a promise; is an `await` missing?");
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  return value instanceof Error ? String(value) : value;
}

/**
 * @param {unknown} value
 * @param {string} usage
 */
function needText(value, usage) {
  if (typeof value === "string" && value.trim()) return;
  throw new TypeError(`${usage} takes text first, and got ${JSON.stringify(value)?.slice(0, 80)}`);
}

/**
 * @template {object} T
 * @param {T | undefined} options
 * @param {string} usage
 * @returns {Partial<T>}
 */
function needOptions(options, usage) {
  if (options === undefined || typeof options === "object") return options ?? {};
  throw new TypeError(`${usage} takes its options as an object`);
}
