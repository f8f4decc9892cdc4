"use strict";

/** Negative if `a` is older than `b`, positive if it is newer, else zero. A leading `v` is ignored. */
function compare(a, b) {
  const [left, right] = [a, b].map((version) => version.replace(/^v/, ""));
  return left < right ? -1 : left > right ? 1 : 0;
}

module.exports = { compare };
