export const Q = 1;
