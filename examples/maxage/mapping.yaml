# A trigger: age:maximum is up to date before the HSET is answered. session.txt shows it in redis-cli.
jobs:
  max_age:
    keys: "person:*"
    trigger: sync
    steps:
      - filter: int(value.age) > int(redis("GET", "age:maximum") ?? 0)
      - foreach: redis("SET", "age:maximum", value.age)
