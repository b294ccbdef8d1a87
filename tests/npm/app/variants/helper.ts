export { Q as ALIASED } from "variant";
export { Q as CONDITIONAL } from "#variant";
export { Q as REPLACED } from /* A comment hides nothing. */ "./plain.ts";
