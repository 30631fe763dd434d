// Numbers and times, for people.

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
const short = (value) => String(Number(value.toPrecision(value < 100 ? 2 : 3)));

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${Number((value / 1024 ** power).toFixed(power && value < 100 * 1024 ** power ? 1 : 0))} ${units[power]}`;
}

/** @param {number} millis */
export const latency = (millis) =>
  millis < 1000 ? `${short(millis)} ms` : `${short(millis / 1000)} s`;

/** In its largest unit. @param {number} millis */
export function span(millis) {
  const seconds = Math.max(0, Math.floor(millis / 1000));
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} d`;
}

/** @param {number} time */
export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");

/** @param {number} time */
export const date = (time) => new Date(time).toLocaleString("sv").slice(0, 19);
