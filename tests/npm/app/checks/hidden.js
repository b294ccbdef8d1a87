import { makers } from "../src/amplify.ts";
import "../src/seven.ts";

export const hidden = makers.adding(7);
