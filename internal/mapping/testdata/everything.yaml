x-member: &member
  table: shop.`tb.member`
  columns: [id, create_time as créé]
  max_rows: 10

defaults:
  ttl: 1d12h
  names: camel

rules:
  member:
    <<: *member
    key: "member:{id}"
    type: json
    db: ${MAPPING_TEST_DB:-2}
    where: deleted_at IS NULL
    max_rows: 20
    encode: {id: string}
    template: [com.shop.User, {id: $id, rest: $*}]
    expires_at: valid_until
    time_format: unix_ms
    time_zone: Asia/Shanghai
    omit_null: true
    not_found_ttl: 0
    timeout: 2
    mode: shadow
    on_error: miss
    hot: false
    hot_staleness: 10ms

  stock:
    key: stock
    field: "{id}"
    type: string
    table: product
    columns: stock
    owner: redis

  cast:
    key: "film:{id:int}:cast"
    type: json_array
    ttl: none
    sql: |
      SELECT name FROM actor
      WHERE film_id = :id
    depends_on:
      film_actor: {id: film_id}
      actor: all

jobs:
  ages:
    keys: "person:*"
    db: 1
    trigger: sync
    steps:
      - filter: int(value.age) > 0
      - groupby: {key: value.age, initial: 0}
      - count
