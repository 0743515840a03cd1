rules:
  coupon:
    key: "coupon:{code}"
    type: hash
    table: coupon
    columns: [code, percent]
    ttl: 1h
    expires_at: valid_until   # the key never outlives this, and a row past it is absent
    time_zone: UTC
