"""The tour with redis-py."""

import sys
from concurrent.futures import ThreadPoolExecutor

import redis


def say(step: str, *replies: object) -> None:
    words = ("nil" if r is None else r.decode() if isinstance(r, bytes) else r for r in replies)
    print(step, *words, flush=True)


port, size = map(int, sys.argv[1:])
client = redis.Redis("127.0.0.1", port)

held = [client.client() for _ in range(size)]
with ThreadPoolExecutor() as threads:
    list(threads.map(lambda each: each.incr("pooled"), held))
say("pool", held[0].get("pooled"))
input()
for each in held:
    each.close()

say("read-through", client.get("email:1"), client.hgetall("member:1")[b"name"], client.get("email:404"))

with client.pipeline(transaction=False) as pipeline:
    for member in (1, 2, 3):
        pipeline.get(f"email:{member}").incr("piped")
    say("pipeline", *pipeline.execute())

with client.pipeline() as transaction:
    transaction.watch("email:4")
    transaction.multi()
    say("transaction", *transaction.get("email:4").incr("balance").execute())

with client.pipeline() as transaction:
    transaction.watch("balance")
    client.incr("balance")
    transaction.multi()
    try:
        transaction.incr("balance").execute()
        outcome = "committed"
    except redis.WatchError:
        outcome = "aborted"
    say("conflict", outcome, client.get("balance"))

with client.pubsub() as subscriber:
    subscriber.subscribe("news")
    for event in subscriber.listen():
        if event["type"] == "subscribe":
            client.publish("news", "hello")
        elif event["type"] == "message":
            say("message", event["channel"], event["data"])
            subscriber.unsubscribe()

say("afterwards", client.incr("pooled"))
input()
