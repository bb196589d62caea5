// Figures, as people read them.

export const whole = (number) => number.toLocaleString("en-US");

export const rounded = (number) =>
  number >= 1000 ? whole(Math.round(number)) : number.toLocaleString("en-US", { maximumSignificantDigits: 3 });

export const counted = (number, noun) => `${whole(number)} ${noun}${Number(number) === 1 ? "" : "s"}`;

export const duration = (seconds) => (seconds < 1 ? `${rounded(seconds * 1000)} ms` : `${rounded(seconds)} s`);

export const now = () => performance.now() / 1000;

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
