// The names that a workflow's script can use, for an editor. guides/workflows.md explains them.

/** The fields of a `delegate_task` task. */
interface TaskOptions {
  context?: string;
  /** Shown in place of the goal. */
  label?: string;
  agent?: string;
  model?: string;
  effort?: string;
  files?: string[];
  fork?: boolean;
  resume?: string;
  isolation?: "worktree" | "none";
  worktree_of?: string;
  machine?: string;
  verify?: string;
  output_schema?: object;
  max_turns?: number;
  max_total_tokens?: number;
  max_cost_usd?: number;
  timeout_s?: number;
  /** Has no effect: do not `await` the task instead. */
  background?: boolean;
}

/** The main fields of `AgentResult` in gateway.schema.json. */
interface TaskResult {
  status: "completed" | "failed" | "interrupted" | "timeout" | "budget_exhausted";
  /** Absent if the task was refused. */
  subagent_id?: string;
  model?: string;
  summary: string;
  /** The answer that matches `output_schema`. */
  output?: any;
  error?: string;
  tokens?: { input: number; output: number };
  cost_usd?: number;
  files_written?: string[];
  /** Absent unless it changed something in a worktree. */
  worktree?: { path: string; branch: string; base: string; diffstat: string };
  workflow?: { agents: number; failures: Failure[] };
}

interface Failure {
  step: "task" | "sh" | "merge" | "script";
  subagent_id?: string;
  subject: string;
  status: string;
  error: string;
}

interface MergeOptions {
  /** A command that must pass on the merged files before they are applied. */
  verify?: string;
  /** How often a conflict or a failed `verify` goes back to the child. 0 by default. */
  retries?: number;
  paths?: string[];
  preview?: boolean;
  discard?: boolean;
}

interface MergeResult {
  status: "merged" | "conflict" | "verify_failed" | "failed" | "discarded" | "preview";
  subagent_id?: string;
  applied?: string[];
  conflicts?: string[];
  verify?: { command: string; exit_code: number | null; output: string };
  diff?: string;
  error?: string;
}

/** The workflow's input. */
declare var args: any;
/** Runs a sub-agent. One that fails does not throw. */
declare var task: (goal: string, options?: TaskOptions) => Promise<TaskResult>;
/** Runs a command. If it was denied or cut off, `exit_code` is null and `error` says why. */
declare var sh: (
  command: string,
  options?: { repeatable?: boolean },
) => Promise<{ exit_code: number | null; output: string; error?: string }>;
/** Puts a child's work in the merge queue. */
declare var merge: (result: TaskResult | string, options?: MergeOptions) => Promise<MergeResult>;
/** Runs a saved or built-in workflow, and gives what it returns. */
declare var workflow: (name: string, args?: unknown) => Promise<any>;
declare var phase: (title: string) => void;
declare var log: (...parts: unknown[]) => void;
/** `word` as one word of a command. */
declare var quote: (word: string) => string;

/** Claude Code's name: the child's text, or the object that matches `schema`; null if it failed. */
declare var agent: (
  prompt: string,
  options?: TaskOptions & { schema?: object; agentType?: string; phase?: string },
) => Promise<any>;
/** Waits for all. One that throws gives null. */
declare var parallel: (thunks: Iterable<unknown>) => Promise<any[]>;
/** Takes each item through the stages by itself. One that throws gives null. */
declare var pipeline: (
  items: Iterable<any>,
  ...stages: ((previous: any, item: any, index: number) => unknown)[]
) => Promise<any[]>;
/** In tokens. `total` is `max_total_tokens`, and `spent` counts the tasks that have ended. */
declare var budget: { total: number | null; spent(): number; remaining(): number };
