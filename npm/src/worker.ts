// Asks the compiler on behalf of a thread that is blocked until the answer comes.

import { type MessagePort, workerData } from "node:worker_threads";
import { ask, type Question } from "./compiler.js";

const { port, flag }: { port: MessagePort; flag: Int32Array } = workerData;

port.on("message", async (question: Question) => {
  port.postMessage(await ask(question));
  Atomics.store(flag, 0, 1);
  Atomics.notify(flag, 0);
});
