// Runs test files on Node's test runner, each in a process of its own, and reports them.

import { writeFileSync } from "node:fs";
import { relative } from "node:path";
import { PassThrough, Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { run } from "node:test";
import { spec, type TestEvent } from "node:test/reporters";

interface Case {
  file: string;
  name: string;
  seconds: number;
  skipped: boolean;
  failure: Error | undefined;
}

const asked: { files: string[]; filter: string | null; junit: string | null } = JSON.parse(process.argv[2]);
const cases: Case[] = [];
/** The names of the suites and tests that are open in each file, by depth. */
const open = new Map<string, string[]>();

/** Notes a result. Gives false for what is no test: a file that has none, or one that the filter left out. */
function note({ type, data }: TestEvent): boolean {
  if (type === "test:diagnostic") return !/^(tests|suites|pass|fail|cancelled|skipped|todo|duration_ms) [\d.]+$/.test(data.message);
  if (type !== "test:start" && type !== "test:pass" && type !== "test:fail") return true;
  const file = data.file ?? "";
  const names = [...(open.get(file) ?? []).slice(0, data.nesting), data.name];
  open.set(file, names);
  if (type === "test:start") return true;
  const error = type === "test:fail" ? (data.details.error as Error & { failureType?: string }) : undefined;
  const isFile = asked.files.some((each) => each.endsWith(data.name) && data.name.endsWith(".test.ts"));
  const isGroup = isFile || data.details.type === "suite";
  const isLeftOut = typeof data.skip === "string" && data.skip.includes("does not match pattern");
  if (error ? error.failureType !== "subtestsFailed" || !isGroup : !isGroup && !isLeftOut) {
    const [skipped, failure] = [Boolean(data.skip || data.todo), error?.cause instanceof Error ? error.cause : error];
    cases.push({ file, name: names.join(" > "), seconds: data.details.duration_ms / 1000, skipped, failure: skipped ? undefined : failure });
  }
  return true;
}

/** XML has no way to write most control characters. */
function xml(text: string): string {
  const kept = text.replace(/\x1b\[[\d;]*m/g, "").replace(/[^\t\n\r\x20-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu, "\ufffd");
  return kept.replace(/[<>&"\t\n\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function junit(): string {
  const totals = (some: Case[]) => {
    const count = (test: (each: Case) => unknown) => some.filter(test).length;
    const time = some.reduce((sum, each) => sum + each.seconds, 0).toFixed(6);
    return `tests="${some.length}" failures="${count((each) => each.failure)}" skipped="${count((each) => each.skipped)}" time="${time}"`;
  };
  const lines = ['<?xml version="1.0" encoding="utf-8"?>', `<testsuites ${totals(cases)}>`];
  for (const file of new Set(cases.map((each) => each.file))) {
    const [suite, own] = [xml(relative(".", file)), cases.filter((each) => each.file === file)];
    lines.push(`  <testsuite name="${suite}" ${totals(own)}>`);
    for (const { name, seconds, skipped, failure } of own) {
      const type = xml(String((failure as { code?: string } | undefined)?.code ?? failure?.name));
      const failed = failure && `<failure type="${type}" message="${xml(failure.message)}">${xml(failure.stack ?? "")}</failure>`;
      lines.push(`    <testcase name="${xml(name)}" classname="${suite}" time="${seconds.toFixed(6)}">${failed ?? (skipped ? "<skipped/>" : "")}</testcase>`);
    }
    lines.push("  </testsuite>");
  }
  return [...lines, "</testsuites>", ""].join("\n");
}

async function* noted(): AsyncGenerator<TestEvent> {
  const literal = asked.filter?.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const patterns = literal ? { testNamePatterns: [new RegExp(literal, "i")] } : {};
  for await (const event of run({ files: asked.files, ...patterns })) if (note(event)) yield event;
}

// Under another test runner, Node would take this process for one of its files and run nothing.
delete process.env.NODE_TEST_CONTEXT;
await pipeline(Readable.from(noted()), new spec(), new PassThrough().on("data", (text) => process.stdout.write(text)));

const [failed, skipped] = [cases.filter((each) => each.failure).length, cases.filter((each) => each.skipped).length];
if (cases.length) console.log(`\n${cases.length - failed - skipped} passed, ${failed} failed${skipped ? `, ${skipped} skipped` : ""}.`);
if (failed) process.exitCode = 1;

function refuse(code: string, message: string, help: string): void {
  console.error(`error[${code}]: ${message}\n  help: ${help}`);
  process.exitCode = 1;
}

if (!cases.length && asked.filter) refuse("no-tests", `no test's name holds ${JSON.stringify(asked.filter)}`, "shorten `--filter`, or leave it out");
else if (!cases.length) refuse("no-tests", "the *.test.ts files define no test", 'call `test` of "@tsuba/test/index.js" in them');
try {
  if (asked.junit) writeFileSync(asked.junit, junit());
} catch (error) {
  refuse("output", `cannot write ${asked.junit} (${(error as NodeJS.ErrnoException).code})`, "give `--junit` another file");
}
