rules:
  people:
    key: mlist
    type: list
    table: person
    columns: [id]
    order_by: id desc   # the order that the app's LPUSHes gave

  person:
    key: "{id}"         # id is an integer column, so only keys that are integers match
    type: json
    table: person
    columns: [id, name, age, rmb]
