const assert = require("node:assert/strict");
const { compare } = require(`${process.cwd()}/version.js`);

const rising = [
  "1.9.0", "v1.10.0", "2.0.0-9", "2.0.0-10", "2.0.0-1a", "2.0.0-RC", "2.0.0-dev", "2.0.0-dev.3",
  "2.0.0-dev.20", "2.0.0-dev.x", "2.0.0-dev-a", "2.0.0-dev-b", "2.0.0+build-7", "10.0.0",
];
rising.forEach((older, index) => {
  for (const newer of rising.slice(index + 1)) {
    assert.ok(compare(older, newer) < 0 && compare(newer, older) > 0, `${older} < ${newer}`);
  }
});
assert.ok(compare("v1.0.0-rc.1+a", "1.0.0-rc.1+b") === 0);
