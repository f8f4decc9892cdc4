"use strict";
const { readFileSync } = require("node:fs");

const USAGE = "usage: wordcount [--min-length N] [--json]";

function fail(message) {
  console.error(`wordcount: ${message}\n${USAGE}`);
  process.exit(2);
}

function parse(words) {
  const options = { minLength: 1, isJson: false };
  const rest = words.flatMap((word) => word.split(/=(.*)/s, 2));
  while (rest.length > 0) {
    const flag = rest.shift();
    if (flag === "--json") options.isJson = true;
    else if (flag === "--min-length") options.minLength = parseInt(rest.shift(), 10);
    else fail(`unknown option ${flag}`);
  }
  return options;
}

const options = parse(process.argv.slice(2));
const counts = new Map();
for (const word of readFileSync(0, "utf8").toLowerCase().match(/\p{L}+/gu) ?? []) {
  if (word.length >= options.minLength) counts.set(word, (counts.get(word) ?? 0) + 1);
}
const rows = [...counts].sort((a, b) => b[1] - a[1] || a[0].localeCompare(b[0]));
if (options.isJson) console.log(JSON.stringify(rows));
else for (const [word, count] of rows) console.log(`${count} ${word}`);
