"use strict";
const { compare } = require("./version");

/** The newest release that is newer than `installed`, if there is one. */
function offer(installed, releases) {
  return releases.filter((release) => compare(release, installed) > 0).sort(compare).at(-1);
}

module.exports = { offer };
