# A batch job: the mean rating of all reviews. session.txt shows it in redis-cli.
jobs:
  average_rating:
    keys: "review:*"
    steps:
      - map: float(value.rating)
      - avg

  # The same, spelled out as a count and a sum.
  average_by_hand:
    keys: "review:*"
    steps:
      - map: float(value.rating)
      - accumulate:
          initial: "{count: 0, sum: 0}"
          with: "{count: acc.count + 1, sum: acc.sum + result}"
      - map: result.sum / result.count
