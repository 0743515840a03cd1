# yaml-language-server: $schema=mapping.schema.json
#
# Which Redis keys stand for which MySQL rows. This example fits the tables of examples/shop.sql;
# `readthrough init` writes one for your own. Every setting is in docs/mapping.md.

defaults:             # any rule setting
  ttl: 5m
  not_found_ttl: 30s  # how long an absent row is remembered
  time_zone: UTC      # the zone that DATETIME columns are in

rules:
  # GET tb_member:id:7 -> {"id":7,"username":"ann","createTime":"2020-05-01T09:30:00Z"}
  member:
    key: "tb_member:id:{id}"  # a placeholder names a column
    type: json
    table: tb_member
    columns: [id, username, create_time as createTime]

  # HGET member:7 email -> ann@example.com
  member_fields:
    key: "member:{id}"
    type: hash
    table: tb_member
    columns: [id, username, email, balance]

  # GET email:ann -> ann@example.com
  email:
    key: "email:{username}"
    type: string
    table: tb_member
    columns: [email]
    where: deleted_at IS NULL

  # HGET members 7 -> {"id":7,"username":"ann"}
  members:
    key: members
    field: "{id}"  # one hash, with a field for each row
    type: json
    table: tb_member
    columns: [id, username]

  # LRANGE mlist 0 -1 -> 3 2 1
  people:
    key: mlist
    type: list
    table: person
    columns: [id]
    order_by: id desc

  # ZRANGE prices 0 -1 -> Mug Teapot Kettle
  prices:
    key: prices
    type: zset
    table: product
    columns: [name, price]  # member, score

  # GET purchases:7 -> [{"name":"Kettle","quantity":1},{"name":"Mug","quantity":4}]
  purchases:
    key: "purchases:{member:int}"
    type: json_array
    sql: |
      SELECT product.name, purchase.quantity
      FROM purchase JOIN product ON product.id = purchase.product_id
      WHERE purchase.member_id = :member ORDER BY purchase.id
    depends_on:
      purchase: {member: member_id}  # a changed purchase drops its member's key
      product: all                   # a changed product drops every key of this rule
