const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { total } = require(`${process.cwd()}/cart.js`);

const goods = (cents) => [{ cents: cents / 2, count: 2 }];
assert.equal(total(goods(1000)), 1490);
assert.equal(total(goods(5000)), 5000);
assert.equal(total(goods(5000), { coupon: "WELCOME" }), 4990);
assert.equal(total(goods(1000), { coupon: "STAFF", isPickup: true }), 700);

const changes = readFileSync("CHANGELOG.md", "utf8");
assert.doesNotMatch(changes, /^[<=>]{7}/m);
assert.ok(changes.includes("Coupons take") && changes.includes("Delivery costs"));
