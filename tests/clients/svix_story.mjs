// A user's day with Svix's JavaScript SDK: node svix_story.mjs GENERATION SERVER_URL TOKEN

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const [generation, serverUrl, token] = process.argv.slice(2);
const installed = createRequire(`${process.env.NODE_TOOLS}/`).resolve(`svix${generation}`);
const { Svix, Webhook, messageInRaw } = await import(installed);
const OLD = generation === "1";
const [PUT, TYPES, RATE] = OLD ? ["update", "filterTypes", "rateLimit"] : ["upsert", "eventTypes", "throttleRate"];
const since = new Date(Date.now() - 3600_000);
const same = assert.deepEqual;
const client = (key) => new Svix(key, { serverUrl, numRetries: 0 });
const refused = (code, call) => assert.rejects(call, (error) => error.code === code);

const called = new Set();
const noting = (name, group) =>
  new Proxy(group, {
    get(target, method) {
      called.add(`${name}.${method}`);
      return target[method].bind(target);
    },
  });
const sdk = client(token);
const GROUPS = ["application", "authentication", "backgroundTask", "endpoint", "eventType", "health", "message", "messageAttempt"];
const [apps, auth, tasks, endpoints, types, health, messages, attempts] = GROUPS.map((name) => noting(name, sdk[name]));

let status = 200;
const received = [];
const listener = createServer(async (request, response) => {
  received.push({ headers: request.headers, body: await text(request) });
  response.writeHead(status).end("an answer");
});
await once(listener.listen(0, "127.0.0.1").unref(), "listening");
const url = `http://127.0.0.1:${listener.address().port}/`;

async function advance(advanceSeconds = 0) {
  const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify({ advanceSeconds }) };
  assert.ok((await fetch(`${serverUrl}/dev/clock`, request)).ok);
}

// The ids and bodies that came since the last look. Each must verify.
async function arrived(secret) {
  await advance();
  return received.splice(0).map(({ headers, body }) => {
    new Webhook(secret).verify(body, headers);
    return [headers["svix-id"], JSON.parse(body)];
  });
}

async function eventTypes() {
  const schemas = { 1: { type: "object", examples: [{ amount: 1 }] } };
  const made = await types.create({ name: "invoice.paid", description: "Paid", schemas });
  same([made.schemas, await types.get("invoice.paid")], [schemas, made]);
  await refused(409, types.create({ name: made.name, description: "" }));
  same((await types[PUT]("user.made", { description: "Made", groupName: "Users" })).groupName, "Users");
  same((await types.patch("user.made", { deprecated: true })).description, "Made");
  const spec = { webhooks: { "order.sent": { post: { description: "Sent" } } } };
  same((await types.importOpenapi({ spec, dryRun: true })).data.toModify[0].description, "Sent");
  same((await types.importOpenapi({ specRaw: JSON.stringify(spec) })).data.modified, ["order.sent"]);
  await types.delete("user.made", { expunge: true });
  same((await types.list({ includeArchived: true })).data.map((one) => one.name), ["invoice.paid", "order.sent"]);
}

async function applications() {
  const made = await apps.create({ name: "Shop", uid: "shop", metadata: { plan: "gold" }, [RATE]: 100 });
  same([await apps.get("shop"), await apps.getOrCreate({ name: "Other", uid: "shop" })], [made, made]);
  assert.ok(made[RATE] === 100 && made.createdAt > since && made.updatedAt > since);
  await assert.rejects(apps.create({ name: "" }), (error) => error.body.detail[0].loc[1] === "name");
  same((await apps.patch(made.id, { name: "Renamed" })).metadata, { plan: "gold" });
  same((await apps[PUT]("shop", { name: "Shop", uid: "shop" })).metadata, {});
  const first = await apps.list({ limit: 1 });
  const second = await apps.list({ limit: 1, iterator: first.iterator });
  same([first.done, second.done, second.data[0].id], [false, true, made.id]);
  same((await apps.list({ iterator: second.prevIterator })).data, first.data);
}

async function anEndpoint() {
  const fields = { url, uid: "main", [TYPES]: ["invoice.paid"] };
  const made = await endpoints.create("shop", { ...fields, headers: { "X-Plan": "gold" }, [RATE]: 50 });
  same([(await endpoints.list("shop")).data, await endpoints.get("shop", "main")], [[made], made]);
  same([made[TYPES], made[RATE]], [["invoice.paid"], 50]);
  same((await endpoints.patch("shop", "main", { description: "Main" })).description, "Main");
  same((await endpoints[PUT]("shop", "main", fields)).description, "");

  await endpoints[OLD ? "updateHeaders" : "setHeaders"]("shop", "main", { headers: { Authorization: "hidden", "X-Old": "a" } });
  await endpoints.patchHeaders("shop", "main", { headers: { "X-New": "b" }, deleteHeaders: ["X-Old"] });
  same(await endpoints.getHeaders("shop", "main"), { headers: { "X-New": "b" }, sensitive: ["Authorization"] });

  const old = (await endpoints.getSecret("shop", "main")).key;
  const rotated = await endpoints.rotateSecret("shop", "main", {});
  const current = (await endpoints.getSecret("shop", "main")).key;
  assert.notEqual(old, current);
  assert.ok(OLD || rotated.key === current);
  for (const secret of [old, current]) {
    const example = await endpoints.sendExample("shop", "main", { eventType: "invoice.paid" });
    same(await arrived(secret), [[example.id, { amount: 1 }]]);
  }
  return current;
}

async function sending(secret) {
  const fields = { eventType: "invoice.paid", payload: { é: 1 }, eventId: "first", channels: ["eu"], tags: ["t"] };
  const first = await messages.create("shop", fields, { idempotencyKey: "once" });
  same((await messages.create("shop", fields, { idempotencyKey: "once" })).id, first.id);
  same(await arrived(secret), [[first.id, { é: 1 }]]);
  await refused(409, messages.create("shop", fields));
  await refused(422, messages.create("shop", { eventType: "a", payload: {}, deliverAt: new Date() }));
  const raw = await messages.create("shop", messageInRaw("invoice.paid", "[1, 2]", "application/x-list"));
  same(await arrived(secret), [[raw.id, [1, 2]]]);
  same((await messages.get("shop", "first", { withContent: true })).payload, { é: 1 });
  const search = { eventTypes: ["invoice.paid", "b"], channel: "eu", tag: "t", after: since };
  same((await messages.list("shop", search)).data.map((one) => one.eventId), ["first"]);

  status = 500;
  const failed = await messages.create("shop", { eventType: "invoice.paid", payload: {} });
  await advance(10);
  same((await arrived(secret)).length, 2);
  const [last, earliest] = (await attempts.listByMsg("shop", failed.id, { withContent: true, status: 2 })).data;
  assert.ok(last.response === "an answer" && last.responseStatusCode === 500 && last.timestamp > earliest.timestamp);
  const byClass = await attempts.listByEndpoint("shop", "main", { statusCodeClass: 500, withMsg: true });
  same(byClass.data.map((one) => one.msg.id), [failed.id, failed.id]);
  same((await attempts.listAttemptedMessages("shop", "main")).data[0].statusText, "sending");
  assert.ok((await attempts.listAttemptedDestinations("shop", failed.id)).data[0].nextAttempt > last.timestamp);
  same(await endpoints.getStats("shop", "main"), { success: 4, pending: 0, sending: 1, fail: 0, canceled: 0 });
  await attempts.expungeContent("shop", failed.id, last.id);
  same((await attempts.get("shop", failed.id, last.id)).response, "EXPUNGED");
  status = 200;
  return [first, failed];
}

async function sendingAgain(secret, [first, failed]) {
  const recovery = await endpoints.recover("shop", "main", { since });
  same(await arrived(secret), [[failed.id, {}]]);
  await attempts.resend("shop", "first", "main");
  same(await arrived(secret), [[first.id, { é: 1 }]]);
  await endpoints.bulkReplay("shop", "main", { since, tag: "t" });
  same(await arrived(secret), [[first.id, { é: 1 }]]);
  await endpoints.patch("shop", "main", { disabled: true });
  const missed = await messages.create("shop", { eventType: "invoice.paid", payload: {} });
  await endpoints.patch("shop", "main", { disabled: false });
  await endpoints.replayMissing("shop", "main", { since });
  same(await arrived(secret), [[missed.id, {}]]);
  same((await tasks.get(recovery.id)).status, "finished");
  same((await tasks.list({ task: "endpoint.recover" })).data.map((one) => one.id), [recovery.id]);
}

async function counting() {
  await advance(2 * 3600);
  if (!OLD) {
    const { success, fail } = await endpoints.getAttemptStats("shop", "main");
    same([success, fail], [8, 2]);
  }
  const started = await sdk.statistics.aggregateAppStats({ since, until: new Date(Date.now() + 86_400_000), appIds: ["shop"] });
  const [usage] = (await tasks.get(started.id)).data.appStats;
  same([usage.appUid, usage.messageDestinations], ["shop", 8]);
}

async function tokens() {
  const access = await auth.appPortalAccess("shop", {});
  same((await fetch(access.url, { redirect: "manual" })).status, 303);
  same((await client(access.token).endpoint.list("shop")).data.length, 1);
  await refused(404, client(access.token).endpoint.list("acme"));
  await refused(403, client(access.token).application.list());
  await noting("authentication", client(access.token).authentication).logout();
  await refused(401, client(access.token).endpoint.list("shop"));
  const other = await (OLD ? auth.dashboardAccess("shop") : auth.appPortalAccess("shop", {}));
  await auth.expireAll("shop", {});
  await refused(401, client(other.token).endpoint.list("shop"));
}

async function leaving() {
  const expired = async () => (await messages.list("shop", { withContent: true })).data.filter((one) => one.payload.expired);
  await messages.expungeContent("shop", "first");
  same((await expired()).length, 1);
  if (!OLD) {
    same((await messages.bulkExpungeContent("shop", { ids: ["first", "none"] })).results, { first: "expunged", none: "not-found" });
  }
  await messages.expungeAllContents("shop");
  await advance();
  same((await expired()).length, 6);
  await refused(501, messages.precheck("shop", { eventType: "a" }));
  await endpoints.delete("shop", "main");
  await apps.delete("shop");
  await refused(404, apps.get("shop"));
}

await health.get();
await eventTypes();
await applications();
const secret = await anEndpoint();
await sendingAgain(secret, await sending(secret));
await counting();
await tokens();
await leaving();
listener.closeAllConnections();

const offered = GROUPS.flatMap((name) => Object.getOwnPropertyNames(Object.getPrototypeOf(sdk[name])).map((method) => `${name}.${method}`));
const notBuilt = /constructor|stream|transformation|poller/i;
const olderNames = ["backgroundTask.listByEndpoint", "endpoint.headersUpdate", "endpoint.headersPatch"];
same(offered.filter((name) => !called.has(name) && !notBuilt.test(name) && !olderNames.includes(name)), []);
