import { results } from "./results.ts";

postMessage(await results());
