import redis.clients.jedis.*;

/** The tour with RedisClient, which current Jedis recommends over JedisPool. */
void main(String[] args) throws Exception {
    int size = Integer.parseInt(args[1]);
    try (RedisClient client = RedisClient.create("127.0.0.1", Integer.parseInt(args[0]))) {
        client.getPool().setMaxTotal(size);
        List<AbstractPipeline> held = Stream.<AbstractPipeline>generate(client::pipelined).limit(size).toList();
        held.parallelStream().forEach(each -> {
            each.incr("pooled");
            each.sync();
        });
        Response<String> pooled = held.getFirst().get("pooled");
        held.getFirst().sync();
        IO.println("pool " + pooled.get());
        System.in.read();
        held.forEach(AbstractPipeline::close);

        System.out.printf("read-through %s %s %s%n",
            client.get("email:1"), client.hgetAll("member:1").get("name"), Objects.toString(client.get("email:404"), "nil"));

        List<Response<?>> replies = new ArrayList<>();
        try (AbstractPipeline pipeline = client.pipelined()) {
            for (int id = 1; id <= 3; id++) replies.addAll(List.of(pipeline.get("email:" + id), pipeline.incr("piped")));
        }
        IO.println("pipeline " + replies.stream().map(reply -> "" + reply.get()).collect(Collectors.joining(" ")));

        try (AbstractTransaction transaction = client.transaction(false)) {
            transaction.watch("email:4");
            transaction.multi();
            transaction.get("email:4");
            transaction.incr("balance");
            System.out.printf("transaction %s %s%n", transaction.exec().toArray());
        }

        try (AbstractTransaction transaction = client.transaction(false)) {
            transaction.watch("balance");
            client.incr("balance");
            transaction.multi();
            transaction.incr("balance");
            System.out.printf("conflict %s %s%n", transaction.exec() == null ? "aborted" : "committed", client.get("balance"));
        }

        client.subscribe(new JedisPubSub() {
            @Override public void onSubscribe(String channel, int count) { client.publish(channel, "hello"); }
            @Override public void onMessage(String channel, String message) {
                System.out.printf("message %s %s%n", channel, message);
                unsubscribe();
            }
        }, "news");

        IO.println("afterwards " + client.incr("pooled"));
        System.in.read();
    }
}
