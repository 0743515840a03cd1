rules:
  member:
    key: "tb_member:id:{id}"
    type: json
    table: tb_member
    # Jackson refuses a member that the bean lacks, so the columns are listed.
    columns: [id, username, password, phone, email, create_time, update_time, last_login_time, integral, money]
    # These four give what fastjson wrote, so old and new values can sit side by side.
    names: camel
    time_format: unix_ms
    time_zone: UTC
    omit_null: true
