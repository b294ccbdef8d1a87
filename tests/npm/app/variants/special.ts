export const Q = 7;
