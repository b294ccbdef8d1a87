import { fail } from "./amplify.ts";
import { results } from "./results.ts";

console.log(JSON.stringify(await results()));
try {
  fail();
} catch (error) {
  console.log((error as Error).stack?.split("\n")[1]);
}
