const assert = require("node:assert/strict");
const { setImmediate: settle } = require("node:timers/promises");
const { createProfiles } = require(`${process.cwd()}/profiles.js`);

async function main() {
  const requests = [];
  const profiles = createProfiles(() => new Promise((resolve, reject) => requests.push({ resolve, reject })));
  const ask = async (id) => {
    const answer = profiles.get(id).catch(() => "failed");
    await settle();
    return { answer };
  };

  const shared = [await ask(1), await ask(1)];
  assert.equal(requests.length, 1);
  requests[0].reject(new Error("down"));
  assert.deepEqual(await Promise.all(shared.map((it) => it.answer)), ["failed", "failed"]);

  for (const [id, end] of [[1, "resolve"], [2, "reject"]]) {
    requests.length = 0;
    await ask(id);
    profiles.forget(id);
    await ask(id);
    assert.equal(requests.length, 2);
    requests[1].resolve("fresh");
    await settle();
    requests[0][end]("stale");
    await settle();
    const { answer } = await ask(id);
    assert.equal(requests.length, 2);
    assert.equal(await answer, "fresh");
  }
}

// Node also exits when a promise never settles.
process.exitCode = 1;
main().then(() => (process.exitCode = 0));
