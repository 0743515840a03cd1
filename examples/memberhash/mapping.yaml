rules:
  member:
    key: "member:{id}"
    type: hash
    table: tb_member
    columns: [id, username, password, phone, money, email]

  featured_member:   # a key with no placeholder: `where` picks the row
    key: memberVO
    type: hash
    table: tb_member
    columns: [id, username, password, phone, money, email]
    where: id = 1
