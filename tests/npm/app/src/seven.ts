// It makes a kernel, though it names no module of Tsuba's.
import { makers } from "./amplify.js";

export const addSeven = (makers)["adding"](7);
