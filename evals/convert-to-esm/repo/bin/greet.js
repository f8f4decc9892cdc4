#!/usr/bin/env node
const { greet } = require("../lib");
const { version } = require("../package.json");

const [name = "world", language] = process.argv.slice(2);
console.log(name === "--version" ? version : greet(name, language));
