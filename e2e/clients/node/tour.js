// The tour with ioredis. It has no pool: an app makes as many clients as it needs.
import { once } from "node:events";
import { Redis } from "ioredis";

const [port, size] = process.argv.slice(2).map(Number);
const say = (step, ...replies) => console.log(step, replies.map((reply) => reply ?? "nil").join(" "));
const values = (replies) => replies.map(([error, value]) => error ?? value);
const connect = () => new Redis(port, "127.0.0.1");

const held = Array.from({ length: size }, connect);
await Promise.all(held.map((each) => each.incr("pooled")));
say("pool", await held[0].get("pooled"));
await once(process.stdin, "data");
await Promise.all(held.map((each) => each.quit()));

const [redis, other] = [connect(), connect()];
say("read-through", await redis.get("email:1"), (await redis.hgetall("member:1")).name, await redis.get("email:404"));

const pipeline = redis.pipeline();
for (const id of [1, 2, 3]) pipeline.get(`email:${id}`).incr("piped");
say("pipeline", ...values(await pipeline.exec()));

await redis.watch("email:4");
say("transaction", ...values(await redis.multi().get("email:4").incr("balance").exec()));

await redis.watch("balance");
await other.incr("balance");
say("conflict", (await redis.multi().incr("balance").exec()) ? "committed" : "aborted", await redis.get("balance"));

await redis.subscribe("news");
const [message] = await Promise.all([once(redis, "message"), other.publish("news", "hello")]);
say("message", ...message);
await redis.unsubscribe("news");

say("afterwards", await redis.incr("pooled"));
await once(process.stdin, "data");
await Promise.all([redis.quit(), other.quit()]);
process.stdin.destroy();
