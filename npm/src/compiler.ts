// Talks to the compiler, a Python process that stays alive between edits. `tsuba/run/bundling/service.py` answers.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { compilerCommand, SetupError } from "./python.js";
import type { Redirects } from "./resolutions.js";

/** What modules are compiled for. */
export interface Target {
  /** The workspace is the nearest one above the first of these that has one. */
  folders: string[];
  /** By default, the workspace's backend. */
  device: string | null;
  checked: boolean;
  /** The user asked for `checked`. */
  insistsOnChecks: boolean;
  /** Null if the tool does not say. Code for `webgpu` is then for a browser. */
  isBrowser: boolean | null;
  /** The code never leaves this machine, so it is compiled for this machine's GPUs alone. */
  staysHere: boolean;
}

export type Question = Target & { kind: keyof Answers; file?: string; redirects?: Redirects; generation: number };

export interface Script {
  text: string;
  name: string;
  sites: string[];
  builds: unknown[];
  awaits: boolean;
}

export interface Answers {
  /** A module that has nothing to do with Tsuba has no script. */
  module: { script?: Script | null; options: Record<string, unknown>; warnings?: string[] };
  /** Null for an import that leads to no source, as far as the compiler can tell. */
  imports: { imports: Record<string, string | null> };
  settings: { settings: { device: string } };
  /** Loads the compiler, so that the first edit need not wait for that. */
  warm: object;
}

export interface Failure {
  message: string;
  file: string | null;
  line: number | null;
  column: number | null;
}

/** `watched` are the files that it came from. */
export type Reply<Answer> = { watched: string[] } & ({ error: Failure } | (Answer & { error?: undefined }));

class Compiler {
  private readonly child: ChildProcessByStdio<Writable, Readable, null>;
  /** Answers come in the order of their questions. */
  private readonly waiting: { resolve(reply: unknown): void; reject(error: Error): void }[] = [];

  constructor() {
    this.child = spawn(...compilerCommand(["serve"]), { stdio: ["pipe", "pipe", "inherit"] });
    createInterface({ input: this.child.stdout }).on("line", (line) => {
      this.waiting.shift()?.resolve(JSON.parse(line));
      this.holdNode();
    });
    this.child.stdin.on("error", () => {}); // The process has ended, which is told below.
    this.child.on("error", (error) => this.end(error.message));
    this.child.on("close", (status, signal) => this.end(signal ?? `status ${status}`));
  }

  ask(question: Question): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ resolve, reject });
      this.holdNode();
      this.child.stdin.write(`${JSON.stringify(question)}\n`);
    });
  }

  /** An idle compiler does not keep Node running. It ends when its input does. */
  private holdNode(): void {
    const handles = [this.child, this.child.stdin as Socket, this.child.stdout as Socket];
    for (const handle of handles) handle[this.waiting.length ? "ref" : "unref"]();
  }

  private end(reason: string): void {
    if (running === this) running = undefined;
    const error = new SetupError(`the compiler stopped (${reason})`, "the lines above may say why");
    for (const { reject } of this.waiting.splice(0)) reject(error);
  }
}

let running: Compiler | undefined;

/** Any failure is a reply too. */
export async function ask<Kind extends keyof Answers>(question: Question & { kind: Kind }): Promise<Reply<Answers[Kind]>> {
  try {
    return (await (running ??= new Compiler()).ask(question)) as Reply<Answers[Kind]>;
  } catch (error) {
    return { watched: [], error: { message: (error as Error).message, file: null, line: null, column: null } };
  }
}
